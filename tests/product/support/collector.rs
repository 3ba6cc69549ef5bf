//! An OTLP receiver.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use serde_json::{Value, json};

pub struct Collector {
    pub url: String,
    pub is_refusing: Arc<AtomicBool>,
    received: Arc<Mutex<Vec<(http::HeaderMap, ResourceSpans)>>>,
}

impl Collector {
    pub fn start() -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let is_refusing = Arc::new(AtomicBool::new(false));
        let (kept, refuses) = (received.clone(), is_refusing.clone());
        let receive = async move |headers: http::HeaderMap, body: bytes::Bytes| {
            if refuses.load(Ordering::Relaxed) {
                return http::StatusCode::BAD_REQUEST;
            }
            let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
            kept.lock().unwrap().extend(resources.into_iter().map(|resource| (headers.clone(), resource)));
            http::StatusCode::OK
        };
        Self {
            url: super::serve(axum::Router::new().route("/v1/traces", axum::routing::post(receive))),
            is_refusing,
            received,
        }
    }

    pub fn received(&self) -> Vec<(http::HeaderMap, ResourceSpans)> {
        self.received.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.received()
            .into_iter()
            .flat_map(|(_, resource)| resource.scope_spans)
            .flat_map(|scope| scope.spans)
            .collect()
    }
}

/// The plain attributes, as a JSON object.
pub fn attributes(attributes: &[KeyValue]) -> Value {
    let value = |attribute: &KeyValue| match attribute.value.clone().and_then(|value| value.value) {
        Some(Attribute::StringValue(text)) => json!(text),
        Some(Attribute::IntValue(number)) => json!(number),
        Some(Attribute::DoubleValue(number)) => json!(number),
        _ => Value::Null,
    };
    attributes.iter().map(|attribute| (&attribute.key, value(attribute))).collect()
}
