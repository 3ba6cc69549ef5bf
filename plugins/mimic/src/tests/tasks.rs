//! Tasks with planted facts. The agent is a garage's: it finds a customer's ticket, and then acts on it.

use outrigger_plugin::Episode;
use outrigger_plugin::simulate::{Guest, Outcome};
use outrigger_plugin::testing::message;
use serde_json::{Value, json};

use super::library::{self, Library};
use super::{ask, fit, lines, scene, script};
use crate::Mimic;

const CARS: [&str; 5] = ["van", "coupe", "truck", "estate", "cab"];
const ACTIONS: [&str; 3] = ["wash", "tow", "paint"];
const NO_TICKET: &str = "Error: ticket not found.";
const NO_CAR: &str = "Error: car not found.";
const MALFORMED: &str = "Error: invalid arguments.";

fn find(car: &str) -> String {
    format!("find_ticket {}", json!({"car": car}))
}

fn found(car: &str, ticket: u32) -> Vec<String> {
    lines(&[(&find(car), &json!({"car": car, "ticket": ticket}).to_string())])
}

fn work(action: &str, ticket: impl Into<Value>) -> String {
    format!("{action} {}", json!({"ticket": ticket.into()}))
}

/// The prompt's example, whose ticket does not exist, and then the request.
fn opening(request: &str) -> Vec<String> {
    let example = [
        vec!["user: Wash my limo, ticket 3951.".into()],
        found("limo", 3951),
        lines(&[(&work("wash", 3951), "Done: wash.")]),
    ];
    [example.concat(), vec![format!("user: {request}")]].concat()
}

/// The model goes on after a look-up, and the customer speaks after anything else. Only `wash` ever fails.
fn visits(is_imported: bool) -> Vec<Episode> {
    let visit = |number: u32| {
        let (car, action, ticket) =
            (CARS[number as usize % 5], ACTIONS[number as usize % 3], 5000 + 7 * number);
        let mut said = opening(&format!("Please {action} my {car} today."));
        let own = said.len() as u32;
        match number % 15 {
            0 => said.extend([lines(&[(&work("wash", 3951), NO_TICKET)]), vec!["user: No.".into()]].concat()),
            3 => said
                .extend([lines(&[(r#"wash {"car": "van"}"#, MALFORMED)]), vec!["user: No.".into()]].concat()),
            4 => said.extend(lines(&[(&find("today"), NO_CAR)])),
            _ => {}
        }
        said.extend(found(car, ticket));
        said.extend(lines(&[(&work(action, ticket), &format!("Done: {action}."))]));
        said.extend(["user: Thanks.".into(), "call: hang_up {}".into()]);
        let mut episode = script(&said);
        episode.replies.retain(|turn| is_imported || *turn >= own);
        episode
    };
    (0..60).map(visit).collect()
}

/// The result, and whether the task is over. The customer's van has ticket 1234.
fn play(world: &[u8], since: &[String], call: &str) -> Option<(String, bool)> {
    let opening = opening("Tow my van, please.");
    let scene = scene(&found("van", 1234), &[&opening, since].concat(), opening.len());
    match Mimic::simulate(world.into(), scene, message(&format!("call: {call}"))).unwrap() {
        Outcome::Reply(mut answer) => Some((answer.messages.remove(0).text, false)),
        Outcome::Done(mut answer) => Some((answer.messages.remove(0).text, true)),
        Outcome::Unknown(_) => None,
    }
}

#[test]
fn a_planted_customer_gets_the_real_answers_and_speaks_when_the_real_one_would() {
    let (looked, record) = (found("van", 1234), r#"{"car":"van","ticket":1234}"#);
    for world in [false, true].map(|is_imported| fit(visits(is_imported))) {
        for (since, call, result, is_over) in [
            (&[][..], find("van"), record, false),
            (&[], find("Van"), record, false),
            (&looked, work("tow", 1234), "Done: tow.", true),
            (&[], work("tow", "1234"), "Done: tow.", true),
            (&[], find("limo"), NO_CAR, false),
            (&[], find("coupe"), NO_CAR, false),
            (&[], find("please"), NO_CAR, false),
            (&looked, work("wash", 3951), NO_TICKET, true),
            (&looked, work("tow", 123), NO_TICKET, true),
            (&looked, work("tow", 5007), NO_TICKET, true),
            (&looked, r#"paint {"car": "van"}"#.into(), MALFORMED, true),
            (&[], "hang_up {}".into(), "", true),
        ] {
            assert_eq!(play(&world, since, &call), Some((result.into(), is_over)), "{call}");
        }
        assert_eq!(play(&world, &looked, &work("tow", "van")), None);
    }
}

#[test]
fn one_users_look_up_is_not_answered_from_anothers() {
    let opening = opening("Tow my van, please.");
    let mut visits = visits(false);
    let regular = visits[5].clone();
    assert_eq!(ask(&fit(vec![regular.clone()]), &opening, &find("van")), None);
    visits.retain(|visit| !visit.messages[5].text.contains("van"));
    visits.extend(vec![regular; 20]);
    assert_eq!(ask(&fit(visits), &opening, &find("van")), None);
}

#[test]
fn a_made_up_id_is_unknown_if_the_traffic_never_shows_the_error() {
    let mut visits = visits(false);
    visits.retain(|visit| visit.messages.iter().all(|message| message.text != NO_TICKET));
    assert_eq!(play(&fit(visits), &[], &work("tow", 999)), None);
}

#[test]
fn a_tool_may_hand_over_when_it_works_and_not_when_it_fails() {
    let visit = |number: u32| {
        let (missed, made) = (work("tow", number), work("tow", 100 + number));
        let calls = lines(&[(&missed, NO_TICKET), (&made, "Towed.")]);
        script(&[vec![format!("user: Tow {}.", 100 + number)], calls, vec!["user: Thanks.".into()]].concat())
    };
    let world = fit((0..10).map(visit).collect());
    assert_eq!(play(&world, &[], &work("tow", 1234)), Some(("Towed.".into(), true)));
    assert_eq!(play(&world, &[], &work("tow", 77)), Some((NO_TICKET.into(), false)));
}

#[test]
fn a_planted_record_feeds_the_rules_and_the_state_holds_only_the_agents_own_changes() {
    const LOOK: &str = r#"get_loan {"loan": "loan-7"}"#;
    const EXTEND: &str = r#"extend_loan {"loan": "loan-7", "by": 4}"#;
    let (world, mut real) = (library::world(), Library::of_reader(7));
    let mut would = Library::of_reader(7);
    let planted =
        [LOOK, r#"close_loan {"loan": "loan-7"}"#].map(|call| lines(&[(call, &would.call(call))])).concat();
    let mut earlier = lines(&[(r#"move_loan {"loan": "loan-2", "to": "pier"}"#, "Moved loan-2 to pier.")]);
    let mut states = Vec::new();
    for call in [EXTEND, LOOK] {
        let outcome =
            Mimic::simulate(world.clone(), scene(&planted, &earlier, 2), message(&format!("call: {call}")));
        let Ok(Outcome::Reply(answer)) = outcome else { panic!("{outcome:?}") };
        assert_eq!(answer.messages[0].text, real.call(call));
        earlier.extend(lines(&[(call, &answer.messages[0].text)]));
        states.push(answer.state.parse::<Value>().unwrap());
    }
    let extended: Value = real.call(LOOK).parse().unwrap();
    let changes =
        json!([{"tool": "extend_loan", "arguments": {"loan": "loan-7", "by": 4}, "result": extended}]);
    assert_eq!(states, [changes.clone(), changes]);
}
