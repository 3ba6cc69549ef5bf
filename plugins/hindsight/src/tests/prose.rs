use episode_reader::prose::Manner;

use super::*;

const PAGE: &str = "[D7] The pool is on the roof, and its warden is Ines Varga. Towels are free.";
const QUESTION: &str = "Who looks after the pool?";

fn chat(ask: &str, turns: &[&str]) -> MinedEpisode {
    let request = format!("user: {PAGE}\n\n{ask}");
    let script = [&[request.as_str()], turns].concat();
    found(&script, miners::findings(&episode(&script)))
}

fn with_edit(mut source: MinedEpisode, text: &str) -> MinedEpisode {
    let correction = Some(Message::new(Role::Assistant, text));
    source.episode.feedback.push(Feedback { turn: Some(1), score: None, correction, outcome: None });
    source
}

/// The rubric that would be drafted for each of the episode's wishes.
fn rubrics(source: &MinedEpisode) -> Vec<Rubric> {
    let sources = std::slice::from_ref(source);
    let modes = crate::modes::group(sources, Vec::new(), &Scripted::default(), 0.8).new_modes;
    let rubric = |mode: &FailureMode| Rubric {
        id: mode.key.clone(),
        failure_mode: mode.key.clone(),
        criteria: crate::rubric::draft(mode, sources, &[], &Scripted::default()),
    };
    modes.iter().filter(|mode| mode.key.starts_with("wish")).map(rubric).collect()
}

fn citing() -> Vec<Rubric> {
    rubrics(&chat(QUESTION, &["say: Ines Varga does.", "user: End with [D7], please."]))
}

fn names(criteria: &[Criterion]) -> Vec<&str> {
    criteria.iter().map(|it| if let Criterion::Custom(name) = it { name.as_str() } else { "" }).collect()
}

#[test]
fn a_corrected_fact_gives_a_task_in_the_manner_that_others_want() {
    let source =
        chat(QUESTION, &["say: The porter.", "user: no", "say: The cook.", "user: Wrong, it is Ines Varga."]);
    let alone = only(tasks(source.clone()));
    assert_eq!((alone.turn, outline(&alone.reference)), (Some(1), vec!["Ines Varga"]));
    assert_eq!((names(&alone.criteria), alone.opening), (vec!["holds Ines Varga"], None));

    let shared = only(crate::tasks::of(&source, &citing(), USUAL).unwrap());
    assert_eq!(outline(&shared.reference), ["Ines Varga [D7]"]);
    assert_eq!(shared.rubric.unwrap(), "wish for questions: ends with {source}");
}

#[test]
fn a_wish_gives_a_task_only_once_it_is_shared_and_only_for_its_kind_of_request() {
    let wishing = |ask| chat(ask, &["say: Ines Varga does.", "user: Finish with [D7]."]);
    let with_rubric = |source| crate::tasks::of(&source, &citing(), USUAL).unwrap();
    assert!(tasks(wishing(QUESTION)).is_empty() && with_rubric(wishing("Describe the pool.")).is_empty());
    assert_eq!(outline(&only(with_rubric(wishing(QUESTION))).reference), ["Ines Varga does. [D7]"]);

    let kept = only(with_rubric(chat("Describe the pool.", &["say: It is on the roof.", "user: Thanks!"])));
    assert_eq!((outline(&kept.reference), kept.rubric), (vec!["It is on the roof."], None));
}

#[test]
fn a_reply_is_shortened_to_a_sentence_that_says_something() {
    let long = "say: Sure thing! The warden is Ines Varga. She is there all day long, and is glad to help with towels.";
    let source = chat(QUESTION, &[long, "user: Too long"]);
    let task = only(crate::tasks::of(&source, &rubrics(&source), USUAL).unwrap());
    assert_eq!(outline(&task.reference), ["The warden is Ines Varga."]);
}

#[test]
fn a_user_who_is_pleased_without_it_counts_against_a_wish() {
    let both =
        ["user: End with [D7].", "user: Thanks!"].map(|it| chat(QUESTION, &["say: Ines Varga does.", it]));
    let assignments = crate::modes::group(&both, Vec::new(), &Scripted::default(), 0.8).assignments;
    assert_eq!(Vec::from_iter(assignments.iter().map(|it| it.failed)), [true, false]);
}

#[test]
fn a_reply_that_was_doubted_is_no_reference() {
    let source =
        chat(QUESTION, &["say: The porter.", "user: no", "say: The cook.", "user: Finish with [D7]."]);
    assert!(crate::tasks::of(&source, &citing(), USUAL).unwrap().is_empty());
}

#[test]
fn the_teams_text_shows_its_manner_in_any_language() {
    for (edit, manners) in [
        ("Ines Varga [D7]", &["ends with {source}"][..]),
        ("[D7] Ines Varga.", &["starts with {source}"]),
        ("Válasz: Ines Varga (Forrás: [D7])", &["starts with Válasz:", "ends with (Forrás: {source})"]),
        ("Ines Varga – Ihre Rezeption", &["ends with – Ihre Rezeption"]),
        ("**INES VARGA**", &["starts with **", "ends with **", "in capitals"]),
    ] {
        let source = with_edit(chat(QUESTION, &["say: The porter."]), edit);
        let drafted = Vec::from_iter(rubrics(&source).into_iter().flat_map(|it| it.criteria));
        assert_eq!(names(&drafted), manners, "{edit}");
        let manners = Vec::from_iter(drafted.iter().filter_map(Manner::of));
        assert_eq!(Manner::give_all(&manners, "Ines Varga", "[D7]"), edit.trim_end_matches('.'));
        assert!(names(&only(tasks(source)).criteria)[0].eq_ignore_ascii_case("holds Ines Varga"));
    }
}

#[test]
fn with_no_source_the_teams_text_asks_for_what_is_new_in_it() {
    let source = found(&["user: How late may I check out?", "say: You may check out until 11."], Vec::new());
    let task = only(tasks(with_edit(source, "Guests may check out until 14.")));
    assert_eq!(names(&task.criteria), ["holds Guests", "holds 14", "agrees-with-reference"]);
}

fn reporting(script: &[&str], advice: &str) -> MinedEpisode {
    found(
        script,
        vec![Finding { basis: Basis::Conduct, advice: Some(advice.into()), ..finding(1, "own", 0.8) }],
    )
}

#[test]
fn any_miner_can_report_a_lesson() {
    let linked = ["user: Where is the map?", "say: It is at the desk. See http://maps.example too."];
    let task = only(tasks(reporting(&linked, "Give no links.\nwanted: lacks http://maps.example")));
    assert_eq!(outline(&task.reference), ["It is at the desk."]);
    assert_eq!(outline(&only(tasks(reporting(&linked, "wanted: reply Ask\nus."))).reference), ["Ask\nus."]);
    assert!(tasks(reporting(&linked, "Give no links.")).is_empty());

    let dimmed = ["user: Dim 12", r#"call: dim {"room": 12, "level": 9}"#, "tool: ok"];
    let task = only(tasks(reporting(&dimmed, r#"wanted: call dim {"level": 3}"#)));
    assert_eq!([last_argument(&task, "room"), last_argument(&task, "level")], ["12", "3"]);
    assert!(
        task.criteria.contains(&argument("dim", "level"))
            && !task.criteria.contains(&argument("dim", "room"))
    );
}

#[test]
fn any_text_can_be_edited_into_any_other() {
    let mut random = fastrand::Rng::with_seed(1);
    let parts =
        ["[D7]", "Ines", "屋", "É", ":", ": ", " ", "\n", "(", ")", "*", "\"", ".", "4", "{source}", "-"];
    for _ in 0..2000 {
        let mut text =
            || String::from_iter((0..random.usize(1..9)).map(|_| parts[random.usize(..parts.len())]));
        let (reply, reaction, edit) = (format!("say: {}", text()), format!("user: No, {}", text()), text());
        let source = with_edit(chat(QUESTION, &[&reply, &reaction]), &edit);
        for task in crate::tasks::of(&source, &rubrics(&source), USUAL).unwrap() {
            assert_eq!(task.reference[0].text, edit);
        }
    }
}
