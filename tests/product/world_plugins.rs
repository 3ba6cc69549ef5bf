//! The built-in worlds, in the sandbox and behind the environment's routes.

use serde_json::{Value, json};

use crate::support::scripted_llm::{Reply, ScriptedLlm};
use crate::support::{Sidecar, Site};

fn say(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

fn calling(tool: &str, arguments: &Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1", "type": "function", "function": function}]})
}

fn answered(tool: &str, arguments: Value, result: &str) -> Vec<Value> {
    vec![calling(tool, &arguments), json!({"role": "tool", "tool_call_id": "1", "content": result})]
}

/// With worlds fitted on 60 conversations.
fn learnt(config: &str, conversation: fn(u64) -> Vec<Vec<Value>>) -> Site {
    let site = Site::new(config);
    let episode = |number: u64| json!({"id": number, "user": format!("u{number}"), "messages": conversation(number).concat()});
    site.import(&(100..160).map(episode).collect::<Vec<_>>());
    site.run_jobs(&["mine", "simulate"]);
    site
}

/// The calls of a tool that a plugin's world was asked, answered and matched.
fn fidelity(site: &Site, plugin: &str, tool: &str) -> Option<[u64; 3]> {
    let world = site.rows("worlds").into_iter().find(|world| world["plugin"]["name"] == plugin)?;
    Some(["calls", "answered", "matched"].map(|count| world["tools"][tool][count].as_u64().unwrap_or(0)))
}

/// The agent asks for the member's card, finds their loan with it, and renews that. Then the member speaks.
fn renewal(number: u64) -> Vec<Vec<Value>> {
    let (card, loan) = (format!("C{}", 7001 * number), format!("L{}", 9001 * number));
    let mut parts = vec![
        vec![
            say("user", "Please renew my book."),
            say("assistant", "What is your card ID?"),
            say("user", &format!("It is {card}.")),
        ],
        answered(
            "get_loan",
            json!({"card_id": card}),
            &json!({"card_id": card, "loan_id": loan}).to_string(),
        ),
        answered("renew_loan", json!({"loan_id": loan}), &format!("Renewed {loan}.")),
        vec![say("user", "Perfect, thank you!"), say("assistant", "Goodbye.")],
    ];
    if number.is_multiple_of(6) {
        parts.insert(1, answered("renew_loan", json!({"loan_id": "L1"}), "Error: there is no L1"));
    }
    parts
}

/// The world's answer to a rollout's next reply, and whether that ends it.
fn step(sidecar: &Sidecar, turn: usize, message: Value) -> (String, bool) {
    let answer: Value =
        sidecar.post("env/step", &json!({"rollout": "r", "turn": turn, "message": message})).json().unwrap();
    let text = answer["messages"][0]["content"].as_str().unwrap_or_else(|| panic!("{answer}"));
    (text.into(), answer["done"] == true)
}

#[test]
fn a_rollout_asks_the_user_finds_the_planted_record_and_ends_with_its_change() {
    let site = learnt("", renewal);
    site.run_jobs(&["synthesize"]);
    let task = site.rows("tasks").into_iter().find(|task| !task["user"].is_null()).unwrap();
    let sidecar = site.serve("http://127.0.0.1:1").ready();
    sidecar.post("env/reset", &json!({"rollout": "r", "task": task["id"]})).error_for_status().unwrap();

    let (told, _) = step(&sidecar, 0, say("assistant", "May I have your card number?"));
    let card = told.trim_end_matches('.').rsplit(' ').next().unwrap();
    let made_up = step(&sidecar, 1, calling("renew_loan", &json!({"loan_id": "L42"})));
    assert_eq!(made_up, ("Error: there is no L42".into(), false));
    let (record, _) = step(&sidecar, 2, calling("get_loan", &json!({"card_id": card})));
    let loan = record.parse::<Value>().unwrap()["loan_id"].take();
    let renewed = step(&sidecar, 3, calling("renew_loan", &json!({"loan_id": loan})));
    assert_eq!(renewed, (format!("Renewed {}.", loan.as_str().unwrap()), true));
    let scored: Value = sidecar.post("env/score", &json!({"rollout": "r"})).json().unwrap();
    assert_eq!(scored["reward"], 1.0, "{scored}");
}

#[test]
fn an_agent_that_does_not_browse_and_has_no_simulator_gets_one_world() {
    let worlds = learnt("", renewal).rows("worlds");
    assert_eq!(worlds.iter().map(|world| &world["plugin"]["name"]).collect::<Vec<_>>(), ["mimic"]);
}

#[test]
fn a_model_answers_what_no_rule_can_and_only_in_the_real_shape() {
    let squaring = |number: u64| {
        let result = json!({"square": number * number}).to_string();
        vec![vec![say("user", "Square it.")], answered("get_square", json!({"of": number}), &result)]
    };
    let model = ScriptedLlm::start(|asked| {
        let shown: Value = asked.prompt().lines().next().unwrap().parse().unwrap();
        let number = shown["this_call"]["arguments"]["of"].as_u64().unwrap();
        let result = json!({if number.is_multiple_of(2) { "square" } else { "answer" }: number * number});
        Reply::Text(json!({"can_tell": true, "result": result.to_string()}).to_string())
    });
    let site = learnt(&model.config("stand-in", "simulator"), squaring);
    let held_out = site.rows("episodes").into_iter().filter(|episode| episode["split"] == "held-out");
    let held_out: Vec<u64> =
        held_out.map(|episode| episode["external_id"].as_str().unwrap().parse().unwrap()).collect();
    let (all, even) =
        (held_out.len() as u64, held_out.iter().filter(|it| it.is_multiple_of(2)).count() as u64);
    assert!(0 < even && even < all);
    assert_eq!(fidelity(&site, "mimic", "get_square"), Some([all, 0, 0]));
    assert_eq!(fidelity(&site, "improv", "get_square"), Some([all, even, even]));
    let shows = |number: &u64| {
        model.asked().iter().any(|asked| asked.prompt().contains(&format!(":{}}}", number * number)))
    };
    assert!(!held_out.iter().any(shows) && (100..160).any(|number| shows(&number)));
}

#[test]
fn one_click_leads_to_a_different_page_from_each_and_carries_what_was_typed() {
    let visit = |number: u64| {
        let (wing, guest) = (["east", "west"][number as usize % 2], format!("guest{number}"));
        let page = |path: &str, lines: &str| format!("- Page URL: http://museum.test/{wing}/{path}\n{lines}");
        let form = page("book", "- textbox \"Name\" [ref=e1]\n- button \"Sign\" [ref=e2]");
        let signed = page(
            &format!("signed?by={guest}"),
            &format!("- paragraph [ref=e1]: {guest} saw the {wing} wing"),
        );
        vec![
            vec![say("user", "Sign the book.")],
            answered("browser_navigate", json!({"url": format!("http://museum.test/{wing}/book")}), &form),
            answered("browser_type", json!({"ref": "e1", "text": guest}), "Filled."),
            answered("browser_click", json!({"ref": "e2", "element": format!("button {number}")}), &signed),
        ]
    };
    let [calls, answered, matched] = fidelity(&learnt("", visit), "pages", "browser_click").unwrap();
    assert!(calls > 5 && answered == calls && matched == calls, "{calls} {answered} {matched}");
}
