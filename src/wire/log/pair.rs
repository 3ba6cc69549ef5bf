//! A line that holds one request and its response.

use chrono::{DateTime, NaiveDateTime, Utc};
use serde_json::Value;

use super::{LoggedCall, chat};
use crate::model::Api;
use crate::wire::{Dialect, Protocol, Reply, Request, blocks, deployment, json, model_in_path};

pub fn read(mut line: Value) -> Result<LoggedCall, String> {
    let (request_wrapper, request) = unwrap_body(line["request"].take());
    let (response_wrapper, mut response) = unwrap_body(line["response"].take());
    if response.is_null() {
        response = line["body"].take();
    }
    let request = json::unquoted(request);
    let path =
        [&line, &request_wrapper].into_iter().find_map(|at| json::first(at, &["path", "url"]).as_str());
    let dialect = match path {
        Some(path) => Dialect::of_path(path).and_then(Result::ok).ok_or(
            "the path is not that of a model call that can be read; give one such as /v1/chat/completions",
        )?,
        None if request["contents"].is_array() => Dialect::Gemini,
        None => protocol_by_shape(&request, &response).into(),
    };
    let api = dialect.served_as().ok().map(|protocol| Api::of_logged_call(protocol, path));
    let deployment = path.and_then(|path| deployment(path).map(Into::into).or_else(|| model_in_path(path)));
    let request = read_request(dialect, request)?;
    let mut reply = Reply::parse(dialect, json::text(&response).as_bytes());
    let status = [&line, &response_wrapper].into_iter().map(|at| json::first(at, &["status", "status_code"]));
    reply.failed |= status.into_iter().any(|status| status == "error" || json::count(status) >= Some(400));
    if reply.output.is_empty() && !reply.failed {
        return Err("`response` holds no reply in the request's protocol; \
                    give the body that the server sent, or the `status` of a call that failed"
            .into());
    }
    let id = json::name(&line["id"]);
    let label = json::name(&line["episode"]);
    Ok(LoggedCall { id, at: time(&line["at"])?, label, api, deployment, ..LoggedCall::new(request, reply) })
}

/// Splits `{"status": …, "body": …}` into the wrapper and the body. Any other value is itself the body.
fn unwrap_body(mut logged: Value) -> (Value, Value) {
    match logged.get_mut("body").map(Value::take) {
        Some(body) => (logged, body),
        None => (Value::Null, logged),
    }
}

pub fn protocol_by_shape(request: &Value, response: &Value) -> Protocol {
    let has = |key| !request[key].is_null();
    if !has("messages") && ["input", "previous_response_id", "prompt"].into_iter().any(has) {
        return Protocol::Responses;
    }
    let answers_in = |protocol| !Reply::parse(protocol, json::text(response).as_bytes()).output.is_empty();
    if answers_in(Protocol::Chat) {
        return Protocol::Chat;
    }
    let has_anthropic_marks = has("system")
        || json::unquoted(response.clone())["type"] == "error"
        || json::list(&request["messages"]).iter().any(|message| blocks::are_in(&message["content"]))
        || json::list(&request["tools"]).iter().any(|tool| tool["input_schema"].is_object());
    if has_anthropic_marks || answers_in(Protocol::Messages) { Protocol::Messages } else { Protocol::Chat }
}

pub fn read_request(dialect: Dialect, mut body: Value) -> Result<Request, String> {
    if dialect == Protocol::Chat.into() {
        let messages = chat::read_messages(json::take(&mut body, "messages"), "request.messages")?;
        return Ok(Request::new(messages, body));
    }
    let mut request =
        Request::parse(dialect, body.to_string().as_bytes()).map_err(|error| error.to_string())?;
    for message in &mut request.messages {
        message.role = chat::role(&message.role)?.into();
    }
    // A role that was in capitals may belong with the system messages after all.
    let leading = request.messages.iter().take_while(|message| message.is_system()).count();
    request.system.extend(request.messages.drain(..leading));
    Ok(request)
}

pub fn time(at: &Value) -> Result<Option<DateTime<Utc>>, String> {
    if at.is_null() || at == "" {
        return Ok(None);
    }
    let text = json::text(at);
    let without_zone = || NaiveDateTime::parse_from_str(&text.replace(' ', "T"), "%Y-%m-%dT%H:%M:%S%.f").ok();
    let time = match text.parse::<f64>() {
        Ok(number) => since_epoch(number),
        Err(_) => text.parse().ok().or_else(|| Some(without_zone()?.and_utc())),
    };
    time.map(Some).ok_or_else(|| {
        "its time (`at`, or when it started) is not a time; write it as 2025-01-31T09:30:00Z, or in seconds since 1970".into()
    })
}

/// The unit, from seconds to nanoseconds, is the one that gives a year from 1973 to 5138.
fn since_epoch(number: f64) -> Option<DateTime<Utc>> {
    let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| (1e8..1e11).contains(&(number / unit)))?;
    DateTime::from_timestamp_micros((number * (1e6 / per_second)).round() as i64)
}
