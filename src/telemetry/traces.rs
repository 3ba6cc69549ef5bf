//! Logs go to standard error. Spans go out over OTLP, if the standard variables name an endpoint.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::{LazyLock, OnceLock};

use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanExporter as _};
use tracing::Level;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

/// Set if spans are exported.
pub(super) static TRACER: OnceLock<SdkTracer> = OnceLock::new();
/// For spans that pass by the sampler and the queue, and whose arrival must be known.
pub(super) static DIRECT_EXPORTER: OnceLock<SpanExporter> = OnceLock::new();

static FAULT: OnceLock<String> = OnceLock::new();

/// Sends the spans that are still waiting when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Call it outside any async runtime: the exporter's HTTP client is a blocking one.
    pub fn start(default_log_filter: &str) -> Self {
        let (provider, fault) = match tracer_provider() {
            Ok(provider) => (provider, None),
            Err(error) => (None, Some(error)),
        };
        let spans = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer()
                .with_tracer(TRACER.get_or_init(|| provider.tracer("outrigger")).clone());
            let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false);
            layer.with_filter(Targets::new().with_target("outrigger", Level::INFO))
        });
        let filter = EnvFilter::try_from_env("OUTRIGGER_LOG").unwrap_or_else(|_| default_log_filter.into());
        // rmcp would log a sandbox's faults a second time, and quote its replies.
        let filter = filter.add_directive("rmcp=off".parse().expect("the directive is valid"));
        let coloured = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        let logs = fmt::layer()
            .with_writer(io::stderr)
            .with_ansi(coloured)
            .with_target(false)
            .log_internal_errors(false)
            .with_filter(filter);
        tracing_subscriber::registry().with(spans).with(logs).init();
        if let Some(error) = fault {
            let fault =
                format!("no traces will be exported; check the OTEL_EXPORTER_OTLP_* variables: {error}");
            tracing::warn!("{}", FAULT.get_or_init(|| fault));
        }
        Self(provider)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!("the last traces were not exported: {error}");
        }
    }
}

fn tracer_provider() -> anyhow::Result<Option<SdkTracerProvider>> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let disabled = env::var("OTEL_SDK_DISABLED").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    if disabled || !(is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) {
        return Ok(None);
    }
    let protocol =
        env::var("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or_else(|_| env::var("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if let Some(other) = protocol.ok().filter(|protocol| !["", "http/protobuf"].contains(&protocol.as_str()))
    {
        anyhow::bail!("the protocol is {other}; set it to http/protobuf, which collectors take on port 4318");
    }
    let mut resource = Resource::builder();
    let is_named = env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|list| list.contains("service.name="));
    if !is_set("OTEL_SERVICE_NAME") && !is_named {
        resource = resource.with_service_name("outrigger");
    }
    let resource = resource.build();
    let exporter = || SpanExporter::builder().with_http().build();
    let mut direct = exporter()?;
    direct.set_resource(&resource);
    DIRECT_EXPORTER.get_or_init(|| direct);
    Ok(Some(SdkTracerProvider::builder().with_batch_exporter(exporter()?).with_resource(resource).build()))
}

/// The id of the span's trace, if it is being exported.
pub fn trace_id(span: &tracing::Span) -> Option<String> {
    let context = span.context().span().span_context().clone();
    context.is_sampled().then(|| context.trace_id().to_string())
}

/// Why spans are not exported, though an endpoint is set.
pub fn export_fault() -> Option<&'static String> {
    FAULT.get()
}

pub fn is_exporting() -> bool {
    TRACER.get().is_some()
}

/// Whether the operator asked for messages on spans.
pub fn captures_content() -> bool {
    static ASKED: LazyLock<bool> = LazyLock::new(|| {
        let setting = env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").unwrap_or_default();
        ["true", "span_only", "span_and_event"].contains(&setting.to_lowercase().as_str())
    });
    *ASKED
}
