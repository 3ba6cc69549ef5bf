//! The `llm` import, against a scripted model server.

use serde_json::{Value, json};

use crate::support::scripted_llm::{Asked, Reply, ScriptedLlm, message};
use crate::support::{Site, assert_says, disk, unruly};

const ASK_JSON: &str = r#"ask-json writer {"type": "object", "properties": {"fine": {"type": "boolean"}}, "required": ["fine"]}"#;

fn echo(asked: &Asked) -> Reply {
    Reply::Text(format!("Re: {}", asked.prompt()))
}

/// `top` goes first in the config, and `more` into the model's table.
fn config(top: &str, model: &ScriptedLlm, more: &str) -> String {
    format!("plugin.unruly.roles = ['writer']\n{top}{}{more}", model.config("scribe", "writer"))
}

fn site(top: &str, model: &ScriptedLlm, more: &str) -> Site {
    unruly::site(&config(top, model, more), &[])
}

#[test]
fn both_protocols_give_text_and_structured_output_and_the_key_stays_with_the_host() {
    let key = "made-up-key";
    for (protocol, path, header, value) in [
        ("openai", "/v1/chat/completions", "authorization", format!("Bearer {key}")),
        ("anthropic", "/v1/messages", "x-api-key", key.into()),
    ] {
        let model = ScriptedLlm::start(move |asked| match asked.prompt() {
            "Leak 0" => Reply::Error(400, format!("{key} is over its quota")),
            _ if asked.body["tool_choice"]["name"] == "reply" => Reply::Body(message(
                json!({"type": "tool_use", "id": "1", "name": "reply", "input": {"fine": true}}),
            )),
            _ if asked.properties()["fine"].is_object() => Reply::Text("So: {\"fine\": true}".into()),
            _ => echo(asked),
        });
        let site = site("", &model, &format!("protocol = '{protocol}'\napi_key_env = 'KEY'"));
        unruly::give(&site, &["ask writer 2 Hello", ASK_JSON, "ask writer 1 Leak"]);
        assert!(site.command(&["run", "mine"]).env("KEY", key).output().unwrap().status.success());
        assert_eq!(unruly::quotes(&site, "ask writer 2 Hello"), ["Re: Hello 0", "Re: Hello 1"]);
        assert_eq!(unruly::quotes(&site, ASK_JSON), [r#"{"fine":true}"#]);
        assert_says(&unruly::quotes(&site, "ask writer 1 Leak")[0], "[key] is over its quota");
        assert!(model.asked().iter().all(|asked| asked.path == path && asked.headers[header] == value));
        assert!(disk::holding(site.path(""), key).is_empty());
        assert_eq!(site.rows("status")[0]["spend"][0]["tokens"], 330);
    }
}

#[test]
fn a_request_is_tried_again_adapted_to_the_server_and_then_cached() {
    let model = ScriptedLlm::start(|asked| match asked.number {
        0 => Reply::Error(429, "slow down".into()),
        1 => Reply::Error(503, "starting".into()),
        _ if asked.body["max_tokens"].is_number() => Reply::Error(400, "use max_completion_tokens".into()),
        3 => Reply::Text(r#"{"fine": "false"}"#.into()),
        _ => Reply::Text(r#"{"fine": false}"#.into()),
    });
    let site = site("", &model, "");
    assert_eq!(unruly::obey(&site, ASK_JSON), [r#"{"fine":false}"#]);
    site.write(
        "outrigger.toml",
        &config("plugin.unruly.grants = ['settings']\nplugin.unruly.settings.suffix = '!'", &model, ""),
    );
    assert_eq!(unruly::obey(&site, ASK_JSON), [r#"{"fine":false}!"#]);
    assert_eq!(model.asked().len(), 5);
}

#[test]
fn requests_overlap_within_a_call_and_across_episodes_up_to_the_limit() {
    let model = ScriptedLlm::in_rounds_of(4, echo);
    let site = site("llm.concurrency = 4", &model, "");
    assert_eq!(unruly::obey(&site, "ask writer 12 Hello").last().unwrap(), "Re: Hello 11");
    unruly::give(&site, &["ask writer 1 A", "ask writer 1 B", "ask writer 1 C"]);
    assert_eq!(unruly::obey(&site, "ask writer 1 D"), ["Re: D 0"]);
    assert_eq!(model.most_in_flight(), 4);
    assert_says(&unruly::obey(&site, "ask writer 257 Hello")[0], "send at most 256 at once");
}

#[test]
fn each_budget_stops_the_spending_and_the_work_resumes_once_it_is_raised() {
    for (key, most, unit) in [
        ("plugin.unruly.daily_tokens", 500.0, "tokens"),
        ("llm.daily_tokens", 500.0, "tokens"),
        ("plugin.unruly.daily_cost", 0.5, "cost"),
        ("llm.daily_cost", 0.5, "cost"),
    ] {
        let (model, prices) = (ScriptedLlm::start(echo), "input_price = 1000\noutput_price = 1000");
        let site = site(&format!("{key} = {most}"), &model, prices);
        let order = "ask writer 10 Hello";
        assert!(unruly::obey(&site, order).is_empty());
        assert_says(&site.episode(order)["plugin_errors"], &format!("today's budget is spent; raise {key},"));
        let spent = site.rows("status")[0]["spend"][0][unit].as_f64().unwrap();
        assert!(spent > 0.0 && spent <= most, "{key}: {spent}");

        site.write("outrigger.toml", &config("", &model, prices));
        assert!(unruly::obey(&site, order).iter().all(|quote| quote.starts_with("Re: ")));
        assert_eq!(model.asked().len(), 10);
    }
}

#[test]
fn what_a_plugin_finds_during_an_outage_is_not_kept_and_the_next_run_makes_up_for_it() {
    let model =
        ScriptedLlm::start(
            |asked| if asked.number == 0 { Reply::Error(404, "loading".into()) } else { echo(asked) },
        );
    let (site, order) = (site("", &model, ""), "ask writer 1 Hello");
    assert!(unruly::obey(&site, order).is_empty());
    assert_says(
        &site.episode(order)["plugin_errors"],
        "could not reach a model: scribe: the model server answered 404",
    );
    assert_eq!(unruly::obey(&site, order), ["Re: Hello 0"]);
}

#[test]
fn a_plugin_that_is_blocked_on_a_silent_model_is_stopped() {
    let model = ScriptedLlm::start(|_| Reply::Silence);
    let site = site("plugins.wait_limit = '300ms'", &model, "");
    assert!(unruly::obey(&site, "ask writer 1 Hello").is_empty());
    let errors = site.episode("ask writer 1 Hello")["plugin_errors"].take();
    assert_says(errors, "waited for models past its 300ms; raise plugins.wait_limit");
}

#[test]
fn embeddings_come_from_the_model_of_the_role() {
    let model = ScriptedLlm::start(|asked| {
        let length = |text: &Value| json!({"embedding": [text.as_str().unwrap().len(), 0.5]});
        Reply::Body(
            json!({"data": asked.body["input"].as_array().unwrap().iter().map(length).collect::<Value>()}),
        )
    });
    assert_eq!(unruly::obey(&site("", &model, ""), "embed writer Hello"), ["[5.0, 0.5]"]);
    assert_eq!(model.asked()[0].path, "/v1/embeddings");
}
