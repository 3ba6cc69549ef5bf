//! A trace that is written after the fact, and may be added to days later. It is always sampled.

use anyhow::Context;
use opentelemetry::trace::{Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use super::traces::DIRECT_EXPORTER;
use crate::model::{GateOutcome, Measure, Time, digest};

pub struct BackdatedTrace {
    trace_id: String,
    spans: Vec<SpanData>,
}

pub struct BackdatedSpan<'a> {
    trace_id: &'a str,
    span: &'a mut SpanData,
}

impl BackdatedTrace {
    pub fn new(trace_id: String) -> Self {
        Self { trace_id, spans: Vec::new() }
    }

    /// Adds a span. Its id follows from its `key`, by which others name it as their parent or link to it.
    pub fn add(
        &mut self,
        key: &str,
        parent: Option<&str>,
        name: String,
        start: Time,
        end: Time,
    ) -> BackdatedSpan<'_> {
        let trace_id = &self.trace_id;
        let span = self.spans.push_mut(SpanData {
            span_context: context(trace_id, &span_id(trace_id, key)),
            parent_span_id: parent
                .map_or(SpanId::INVALID, |key| context(trace_id, &span_id(trace_id, key)).span_id()),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: start.into(),
            end_time: end.into(),
            attributes: Vec::new(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("outrigger").build(),
        });
        BackdatedSpan { trace_id, span }
    }

    /// Gives the trace's id once the collector has taken the spans. None if traces are not exported.
    pub async fn export(self) -> anyhow::Result<Option<String>> {
        let Some(exporter) = DIRECT_EXPORTER.get() else { return Ok(None) };
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // The exporter's client blocks, and must be outside any runtime.
        std::thread::spawn(move || sender.send(futures_executor::block_on(exporter.export(self.spans))));
        receiver.await?.context("the trace could not be exported")?;
        Ok(Some(self.trace_id))
    }
}

impl BackdatedSpan<'_> {
    /// Sets `outrigger.NAME`, if there is a value.
    pub fn set(&mut self, name: &str, value: Option<impl Into<Value>>) -> &mut Self {
        self.span.attributes.extend(value.map(|value| KeyValue::new(format!("outrigger.{name}"), value)));
        self
    }

    pub fn set_text(&mut self, name: &str, value: Option<impl ToString>) -> &mut Self {
        self.set(name, value.map(|value| value.to_string()))
    }

    /// What was blocked shows as an error.
    pub fn set_outcome(&mut self, outcome: GateOutcome, reason: &str) -> &mut Self {
        self.span.status = match outcome {
            GateOutcome::Passed => Status::Ok,
            GateOutcome::Undecided => Status::Unset,
            GateOutcome::Blocked => Status::error(reason.to_owned()),
        };
        self.set_text("outcome", Some(outcome)).set_text("reason", Some(reason))
    }

    /// Gives the span the figures of `deciding`, and an event for each measure.
    pub fn measure(&mut self, deciding: Option<&Measure>, all: &[Measure]) -> &mut Self {
        self.span.attributes.extend(deciding.into_iter().flat_map(figures));
        for measure in all {
            let mut attributes = vec![
                KeyValue::new("gen_ai.evaluation.name", measure.name.clone()),
                KeyValue::new("gen_ai.evaluation.score.label", measure.outcome.to_string()),
                KeyValue::new("gen_ai.evaluation.explanation", measure.reason.clone()),
            ];
            attributes.extend(measure.effect.map(|it| KeyValue::new("gen_ai.evaluation.score.value", it)));
            attributes.extend(figures(measure));
            self.span.events.events.push(Event::new(
                "gen_ai.evaluation.result",
                self.span.end_time,
                attributes,
                0,
            ));
        }
        self
    }

    /// To another span of this trace.
    pub fn link(&mut self, key: &str) -> &mut Self {
        self.span.links.links.push(Link::with_context(context(self.trace_id, &span_id(self.trace_id, key))));
        self
    }

    /// To a call's own span, as the call names it.
    pub fn link_to_call(&mut self, span: Option<&str>) -> &mut Self {
        let ids = span.and_then(|span| span.split_once('-'));
        self.span
            .links
            .links
            .extend(ids.map(|(trace_id, span_id)| Link::with_context(context(trace_id, span_id))));
        self
    }
}

fn figures(measure: &Measure) -> impl Iterator<Item = KeyValue> {
    let Measure { incumbent, candidate, effect, interval, e_value, threshold, .. } = *measure;
    let numbers = [
        ("outrigger.before", incumbent),
        ("outrigger.after", candidate),
        ("outrigger.effect", effect),
        ("outrigger.interval.lower", interval.map(|[lower, _]| lower)),
        ("outrigger.interval.upper", interval.map(|[_, upper]| upper)),
        ("outrigger.e_value", e_value),
        ("outrigger.threshold", threshold),
    ];
    let numbers = numbers.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?)));
    numbers.chain([
        KeyValue::new("outrigger.measure", measure.name.clone()),
        KeyValue::new("outrigger.sample_size", measure.sample_size as i64),
    ])
}

fn span_id(trace_id: &str, key: &str) -> String {
    digest(&(trace_id, key))[..16].into()
}

fn context(trace_id: &str, span_id: &str) -> SpanContext {
    let trace_id = TraceId::from_hex(trace_id).unwrap_or(TraceId::INVALID);
    let span_id = SpanId::from_hex(span_id).unwrap_or(SpanId::INVALID);
    SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, Default::default())
}
