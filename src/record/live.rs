//! The recorder's thread, which takes calls from the proxy's queue.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Recorder;
use super::history::History;
use super::observed::{InCanary, Observed};
use super::predecessor::goes_straight_on;
use crate::model::Outcome;
use crate::proxy::{CapturedCall, Ending, Fallback, Queued};
use crate::sync::lock;
use crate::telemetry::{self, CallSpan, Dropped, Metrics, TraceParent};
use crate::wire::{self, Reply, Request};

/// While calls keep coming they are collected at this pace, so that the proxy need not wake this thread.
const COLLECT_EVERY: Duration = Duration::from_millis(20);
const WARN_EVERY: Duration = Duration::from_secs(10);

impl Recorder {
    /// Stores each call, in the order in which they ended, until the proxy stops.
    pub fn record_all(&self, queue: &Receiver<Queued>, metrics: &Metrics) {
        let mut warned_at: Option<Instant> = None;
        while let Ok(first) = queue.recv() {
            let mut next = Some(first);
            while let Some(queued) = next {
                let recorded = catch_unwind(AssertUnwindSafe(|| self.record_captured(&queued.call, metrics)));
                if let Err((reason, error)) = recorded
                    .unwrap_or_else(|_| Err((Dropped::Store, anyhow::anyhow!("the recorder panicked"))))
                {
                    metrics.dropped(reason);
                    if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                        tracing::warn!("{} was forwarded but not recorded: {error:#}", queued.call.id);
                        warned_at = Some(Instant::now());
                    }
                }
                drop(queued);
                next = queue.try_recv().ok().or_else(|| {
                    self.store.archive().settle();
                    std::thread::sleep(COLLECT_EVERY);
                    queue.try_recv().ok()
                });
            }
        }
        while lock(&self.background).take_any().is_some() {
            metrics.dropped(Dropped::Background);
        }
    }

    pub(super) fn record_captured(
        &self,
        captured: &CapturedCall,
        metrics: &Metrics,
    ) -> Result<(), (Dropped, anyhow::Error)> {
        while lock(&self.background).take_overdue().is_some() {
            metrics.dropped(Dropped::Background);
        }
        if captured.is_poll {
            return self.record_polled(captured, metrics);
        }
        let trace_parent = captured.trace_parent.as_deref().and_then(TraceParent::parse);
        let (mut observed, history) = self.observe(captured, trace_parent.as_ref())?;
        captured.remember(&observed.request, &observed.reply);
        let Observed { request, reply, .. } = &observed;
        if request.is_in_background && reply.id.is_some() && !reply.has_ended && !reply.failed {
            lock(&self.background).add(observed);
            return Ok(());
        }
        metrics.observe_call(&observed.agent, observed.outcome, captured.duration, observed.reply.usage);
        let span = telemetry::is_exporting().then(|| self.span(captured, &observed, trace_parent)).flatten();
        observed.span = span.as_ref().and_then(CallSpan::ids);
        let recorded = self.record(observed, history);
        if let Some(span) = span {
            span.end(recorded.as_ref().ok().map(|call| &call.episode));
        }
        recorded.map_err(|error| (Dropped::Store, error.into()))?;
        metrics.calls_recorded.inc();
        Ok(())
    }

    /// Leaves out what earlier requests had, unless the call cannot be placed or handled without it.
    fn observe(
        &self,
        captured: &CapturedCall,
        trace_parent: Option<&TraceParent>,
    ) -> Result<(Observed, History), (Dropped, anyhow::Error)> {
        let (body, mut reply) = read(captured)?;
        let may_abridge = !self.is_shipping && !telemetry::captures_content();
        let abridged = may_abridge.then(|| lock(&self.abridger).read(captured.dialect, &body)).flatten();
        if let Some((request, digests, omitted)) = abridged.filter(|(request, ..)| !request.is_in_background)
        {
            let observed = observe(captured, request, reply, trace_parent);
            let history = History::new(&observed, digests);
            let is_a_plain_turn = !history.is_side_call && history.provider_key.is_none();
            let is_placed = || {
                self.with_links(|links| Ok(goes_straight_on(links, &history, &observed.request.messages)))
                    .unwrap_or(false)
            };
            if !omitted.has_history() || is_a_plain_turn && is_placed() {
                return Ok((Observed { omitted: Some(omitted), ..observed }, history));
            }
            reply = observed.reply;
        }
        let request =
            Request::parse(captured.dialect, &body).map_err(|error| (Dropped::Unreadable, error.into()))?;
        let observed = observe(captured, request, reply, trace_parent);
        let history = History::of(&observed);
        Ok((observed, history))
    }

    /// Records the call that a poll has fetched the end of, if it is one that waits.
    fn record_polled(&self, poll: &CapturedCall, metrics: &Metrics) -> Result<(), (Dropped, anyhow::Error)> {
        let body = wire::decode(&poll.reply, poll.reply_encoding.as_deref()).unwrap_or_default();
        let reply = wire::reply_fits_in_memory(&body).then(|| Reply::parse(poll.dialect, &body));
        let Some(reply) = reply.filter(|it| it.has_ended) else { return Ok(()) };
        let waiting = reply.id.as_ref().and_then(|id| lock(&self.background).take(&poll.agent, id));
        let Some(call) = waiting else { return Ok(()) };
        let outcome = if reply.complete || reply.failed { outcome(poll, &reply) } else { Outcome::Cancelled };
        let ended_at = poll.at + poll.duration;
        metrics.observe_call(
            &call.agent,
            outcome,
            (ended_at - call.at).to_std().unwrap_or_default(),
            reply.usage,
        );
        let canary = call.canary.map(|it| InCanary { erred: outcome == Outcome::Error, ..it });
        let call = Observed { reply, outcome, canary, ended_at: Some(ended_at), ..call };
        let history = History::of(&call);
        self.record(call, history).map_err(|error| (Dropped::Store, error.into()))?;
        metrics.calls_recorded.inc();
        Ok(())
    }

    fn span(
        &self,
        captured: &CapturedCall,
        call: &Observed,
        parent: Option<TraceParent>,
    ) -> Option<CallSpan> {
        let cleaner = self.redactor.cleaner(&call.credentials).ok();
        let conversation =
            call.label.clone().or_else(|| call.request.conversation.clone()).zip(cleaner.as_ref());
        let error = match (call.outcome, captured.status) {
            (Outcome::Ok, _) => None,
            (Outcome::Cancelled, _) => Some("cancelled".into()),
            (Outcome::Error, Some(status)) if !status.is_success() => Some(status.as_str().into()),
            (Outcome::Error, _) => Some("upstream_error".into()),
        };
        let mut span = CallSpan::start(&telemetry::CallFacts {
            id: &call.id,
            agent: &call.agent,
            checkpoint: call.checkpoint.as_ref(),
            dialect: captured.dialect,
            upstream: &captured.upstream,
            parent,
            conversation: conversation.map(|(mut id, cleaner)| {
                cleaner.text(&mut id);
                id
            }),
            request: &call.request,
            reply: &call.reply,
            error,
            at: call.at,
            first_byte_after: captured.first_byte_after,
            duration: captured.duration,
        })?;
        if let Some(cleaner) = cleaner.filter(|_| telemetry::captures_content()) {
            let mut input = [&call.request.system[..], &call.request.messages].concat();
            let mut output = call.reply.output.clone();
            cleaner.messages(&mut input);
            cleaner.messages(&mut output);
            span.add_content(&input, &output);
        }
        Some(span)
    }
}

/// Gives the body of the request, and the reply.
fn read(captured: &CapturedCall) -> Result<(Bytes, Reply), (Dropped, anyhow::Error)> {
    let too_large = |why: &str| (Dropped::TooLarge, anyhow::anyhow!("{why}"));
    let too_many_values = || too_large("it has too many values to be parsed");
    let decode = |body, encoding: &Option<String>| {
        wire::decode(body, encoding.as_deref()).map_err(|error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => (Dropped::TooLarge, error.into()),
            _ => (Dropped::Unreadable, error.into()),
        })
    };
    let request = match decode(&captured.request[..], &captured.request_encoding)? {
        Cow::Borrowed(_) => captured.request.clone(),
        Cow::Owned(plain) => plain.into(),
    };
    let reply = decode(&captured.reply[..], &captured.reply_encoding)?;
    if request.len() + reply.len() > wire::MAX_BODY_BYTES {
        return Err(too_large("its request and its reply are too large together"));
    }
    if !wire::fits_in_memory(&request) || !wire::reply_fits_in_memory(&reply) {
        return Err(too_many_values());
    }
    let reply = Reply::parse(captured.dialect, &reply);
    // A stream gives a call's arguments in pieces.
    let mut calls = reply.output.iter().flat_map(|choice| &choice.tool_calls);
    if !calls.all(|call| wire::fits_in_memory(call.function.arguments.as_bytes())) {
        return Err(too_many_values());
    }
    Ok((request, reply))
}

/// Adds what the path and the headers say.
fn identified(mut request: Request, captured: &CapturedCall) -> Request {
    let deployment = wire::deployment(&captured.api.path).map(Into::into);
    request.model = captured.model_in_path.clone().or(request.model).or(deployment);
    request.identify(&captured.client_headers);
    request
}

fn observe(
    captured: &CapturedCall,
    request: Request,
    reply: Reply,
    trace_parent: Option<&TraceParent>,
) -> Observed {
    let outcome = outcome(captured, &reply);
    let erred = outcome == Outcome::Error || captured.fallback == Some(Fallback::AdapterFailed);
    let strayed = captured.fallback == Some(Fallback::AdapterGone);
    Observed {
        id: captured.id.clone(),
        at: captured.at,
        ended_at: Some(captured.at + captured.duration),
        canary: captured.arm.clone().map(|arm| InCanary { arm, erred, strayed }),
        is_continued_by_id: captured.dialect.continues_by_id(),
        agent: captured.agent.to_string(),
        upstream: captured.upstream.name.clone(),
        api: Some(captured.api.clone()),
        checkpoint: captured.checkpoint.clone(),
        span: None,
        label: captured.episode_label.clone(),
        trace_id: trace_parent.map(TraceParent::trace_id),
        parent_call: captured.parent_call.clone(),
        credentials: captured.credentials.clone(),
        outcome,
        request: identified(request, captured),
        omitted: None,
        held: None,
        reply,
    }
}

fn outcome(captured: &CapturedCall, reply: &Reply) -> Outcome {
    if reply.failed || captured.status.is_some_and(|status| !status.is_success()) {
        Outcome::Error
    } else if reply.complete {
        // SDKs hang up as soon as they have read the last event, so the ending says nothing here.
        Outcome::Ok
    } else if captured.ending == Ending::AgentLeft {
        Outcome::Cancelled
    } else {
        Outcome::Error
    }
}
