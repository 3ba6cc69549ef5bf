//! A small site, written out in `museum`, is the real thing that the world is compared with.

mod museum;

use museum::{DIALECTS, Dialect, Museum};
use outrigger_plugin::Episode;
use outrigger_plugin::fit::Guest as _;
use outrigger_plugin::simulate::{Guest as _, Outcome, Scene};
use outrigger_plugin::testing::{episode, message};
use serde_json::json;

use crate::{Pages, page, template};

fn script(lines: &[String]) -> Episode {
    episode(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

fn fit(visits: impl IntoIterator<Item = Museum>) -> Vec<u8> {
    Pages::fit(visits.into_iter().map(|visit| script(&visit.lines)).collect(), Vec::new()).unwrap()
}

fn visit(dialect: Dialect, steps: &[&str]) -> Museum {
    let mut museum = Museum::new(dialect);
    steps.iter().for_each(|step| drop(museum.take(step)));
    museum
}

fn world(dialect: Dialect) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    fit((0..150).map(|_| {
        let mut museum = Museum::new(dialect);
        (0..14).for_each(|_| drop(museum.take(&museum.random_step(&mut random))));
        museum
    }))
}

fn act(world: &[u8], planted: &[String], earlier: &[String], action: &str) -> Outcome {
    let [planted, earlier] = [planted, earlier].map(|lines| script(lines).messages);
    let scene = Scene { tools: Vec::new(), planted, earlier, opening: 1, state: String::new(), user: None };
    Pages::simulate(world.into(), scene, message(action)).unwrap()
}

/// The result's text, or none if the world does not know.
fn ask(world: &[u8], museum: &Museum, step: &str) -> Option<String> {
    match act(world, &[], &museum.lines, &format!("call: {}", museum.call(step))) {
        Outcome::Reply(mut answer) => Some(answer.messages.remove(0).text),
        _ => None,
    }
}

#[test]
fn new_visits_get_the_real_results_on_nearly_every_step() {
    for dialect in DIALECTS {
        let (world, mut random) = (world(dialect), fastrand::Rng::with_seed(2));
        let (mut answered, mut right) = (0, 0);
        for _ in 0..40 {
            let mut museum = Museum::new(dialect);
            for _ in 0..10 {
                let step = museum.random_step(&mut random);
                let simulated = ask(&world, &museum, &step);
                answered += usize::from(simulated.is_some());
                right += usize::from(simulated == Some(museum.take(&step)));
            }
        }
        assert!(answered >= 360 && right + 4 >= answered, "{dialect:?}: {right} of {answered}");
    }
}

#[test]
fn typed_text_back_a_missing_element_and_a_purchase_play_as_they_really_do() {
    let steps = [
        "open Guests",
        "look",
        "type Ada King",
        "look",
        "click Sign",
        "look",
        "click Home",
        "look",
        "click Maps",
        "look",
        "click Cafe",
        "back",
        "look",
    ];
    let purchase =
        ["open Home", "look", "click Tickets", "look", "click Buy", "look", "click Tickets", "look"];
    for dialect in DIALECTS {
        let world = world(dialect);
        for steps in [&steps[..], &purchase] {
            let mut museum = Museum::new(dialect);
            for step in steps {
                assert_eq!(ask(&world, &museum, step), Some(museum.take(step)), "{:#?}", museum.lines);
            }
        }
    }
}

#[test]
fn a_step_that_no_trace_took_is_unknown() {
    let (world, museum) = (world(Dialect::WebArena), visit(Dialect::WebArena, &["open Guests"]));
    assert_eq!([ask(&world, &museum, "open Roof"), ask(&world, &museum, "click Sign")], [None, None]);
    for action in ["say: Done.", "call: get_weather {}", "call: click {"] {
        assert!(matches!(act(&world, &[], &museum.lines, action), Outcome::Unknown(_)), "{action}");
    }
}

#[test]
fn an_element_is_known_by_its_label_whatever_its_handle() {
    let (world, mut museum) = (world(Dialect::WebArena), visit(Dialect::WebArena, &["open Home"]));
    let renumbered: Vec<_> = museum.lines.iter().map(|line| line.replace("[1", "[70")).collect();
    let Outcome::Reply(answer) = act(&world, &[], &renumbered, r#"call: click {"id": 704}"#) else {
        panic!()
    };
    assert_eq!(answer.messages[0].text, museum.take("click Maps"));
    assert_eq!(answer.state, json!({"address": "http://museum.test/Maps", "typed": {}}).to_string());
}

#[test]
fn a_page_that_differs_between_visits_is_unknown_unless_the_task_planted_it() {
    let greeting = |name: &str| {
        let mut museum = visit(Dialect::WebArena, &["open Home", "click Maps"]);
        museum.lines[4] += name;
        museum
    };
    let (world, museum) = (fit([" Ann", " Bo"].map(greeting)), visit(Dialect::WebArena, &["open Home"]));
    assert_eq!(ask(&world, &museum, "click Maps"), None);
    let outcome =
        act(&world, &greeting(" Cy").lines, &museum.lines, &format!("call: {}", museum.call("click Maps")));
    assert!(matches!(outcome, Outcome::Reply(answer) if answer.messages[0].text.ends_with(" Cy")));
}

#[test]
fn an_agent_that_does_not_browse_gets_no_world() {
    let search = episode(&[
        "call: search {}",
        "tool: [1] Tides\n[2] Moon\nURL: http://a.test",
        "call: get_user {\"id\": 7}",
        "tool: Ann",
    ]);
    assert_eq!(Pages::fit(vec![search; 5], Vec::new()), Ok(Vec::new()));
}

#[test]
fn two_visits_differ_in_no_handle_or_timestamp() {
    let visit = |handle, second| {
        format!("- [Snapshot](page-2026-01-02T10-34-{second}-439Z.yml)\n- link \"é\" [ref={handle}]")
    };
    assert_eq!(page::essence(&visit("e1", 17)), page::essence(&visit("f2e9", 45)));
}

#[test]
fn any_text_can_be_read_and_a_template_gives_back_what_it_was_made_from() {
    let pieces = [
        "[ref=",
        "[",
        "]",
        "e1",
        "f",
        "\"",
        "'",
        "é",
        " ",
        "\n",
        "URL: a:",
        "=",
        "ab",
        "a b",
        "a+b",
        "{",
        "2026-01-02T10",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let mut text = |most| {
            (0..random.usize(1..most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
        };
        let (result, fillings) = (text(16), vec![("one".into(), text(3)), ("two".into(), text(3))]);
        assert_eq!(template::fill(&template::blank(&result, &fillings), &fillings).as_ref(), Some(&result));
        assert!(page::elements(&result).keys().all(|handle| result.contains(handle)));
        assert!(page::essence(&result).len() <= result.len());
    }
}
