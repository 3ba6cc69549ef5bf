//! Traces over OTLP, and metrics.

use serde_json::{Value, json};

use crate::support::collector::{Collector, attributes};
use crate::support::learning_loop::{Loop, PROMOTE};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, call_id, hotel};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

/// Makes one call in the caller's trace under these variables. Gives what was exported, and the stored call.
fn export_of_one_call(variables: &[(&str, &str)], flags: &str) -> (Collector, Value) {
    let (site, model, collector) = (Site::new(""), ScriptedModel::start(), Collector::start());
    let sidecar = site
        .start(&model.url, &[variables, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)]].concat())
        .ready();
    let request =
        sidecar.http.post(format!("{}/chat/completions", sidecar.base_url)).json(&hotel::opening("dim", 7));
    let call = sidecar.call(&call_id(
        &request.header("traceparent", format!("00-{TRACE}-{CALLER}-{flags}")).send().unwrap(),
    ));
    let metrics = sidecar.admin("/metrics").text().unwrap();
    assert!(
        metrics.contains("outrigger_call_duration_seconds_count{agent=\"default\",outcome=\"ok\"} 1\n"),
        "{metrics}"
    );
    sidecar.terminate();
    sidecar.await_exit();
    (collector, call)
}

#[test]
fn a_call_is_a_span_in_the_callers_trace_with_no_content() {
    let (collector, call) = export_of_one_call(&[], "01");
    let [span] = &collector.spans()[..] else { panic!("expected one span") };
    assert_eq!(
        [&span.name, &hex::encode(&span.trace_id), &hex::encode(&span.parent_span_id)],
        ["chat base", TRACE, CALLER]
    );
    let attributes = attributes(&span.attributes);
    for (key, expected) in [
        ("gen_ai.operation.name", &json!("chat")),
        ("gen_ai.request.temperature", &json!(0.0)),
        ("gen_ai.conversation.id", &Value::Null),
        ("server.address", &json!("127.0.0.1")),
        ("outrigger.episode", &call["episode"]),
    ] {
        assert_eq!(&attributes[key], expected, "{key}");
    }
    assert!(!attributes.to_string().contains("room"));
}

#[test]
fn the_standard_variables_apply() {
    let variables = [
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=desk"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=mine,region=north"),
    ];
    let (collector, _) = export_of_one_call(&variables, "01");
    let (headers, spans) = collector.received().remove(0);
    let resource = attributes(&spans.resource.unwrap().attributes);
    assert_eq!(
        (headers["x-team"].as_bytes(), &resource["service.name"], &resource["region"]),
        (&b"desk"[..], &json!("mine"), &json!("north"))
    );
    let input = attributes(&collector.spans()[0].attributes)["gen_ai.input.messages"].take();
    assert_eq!(
        input,
        json!([{"role": "user", "parts": [{"type": "text", "content": "dim room 7"}]}]).to_string()
    );

    for (variables, flags) in [
        (&[("OTEL_SDK_DISABLED", "true")][..], "01"),
        (&[("OTEL_TRACES_SAMPLER", "always_off")], "01"),
        (&[], "00"),
    ] {
        assert_eq!(export_of_one_call(variables, flags).0.spans(), [], "{variables:?} {flags}");
    }
}

#[test]
#[ignore = "it is slow, so .ci/full runs it"]
fn each_run_is_one_trace() {
    let collector = Collector::start();
    let running = Loop::up_to_a_batch(PROMOTE, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)]);
    running.gate(&json!({"dim": "dim"}));
    let runs = running.site.rows("runs");
    running.sidecar.terminate();
    running.sidecar.await_exit();

    let spans = collector.spans();
    let trace = |run: &Value| {
        spans.iter().filter(|span| run["trace_id"] == hex::encode(&span.trace_id)).collect::<Vec<_>>()
    };
    assert_eq!(runs.len(), 6);
    for run in &runs {
        let roots: Vec<_> = trace(run)
            .into_iter()
            .filter(|span| span.parent_span_id.is_empty())
            .map(|span| &span.name)
            .collect();
        assert_eq!(roots, [&format!("run {}", run["job"].as_str().unwrap())]);
    }
}
