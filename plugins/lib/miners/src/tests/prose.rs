use super::*;

const PAGE: &str = "user: [D7] The pool is on the roof. It opens at 6:30 on weekdays, and the warden is Ines Varga. \
    Towels cost €4.\n\nWho looks after the pool?";
const LONG_REPLY: &str = "say: Guests find the pool upon the roof, where towels can be rented every single day. Many \
    guests enjoy swimming there early, because the water stays warm.";

/// The lesson's lines, or None if the reply is not blamed.
fn wanted(script: &[&str]) -> Option<Vec<String>> {
    let blame = findings(&episode(script)).into_iter().find(|it| it.turn == 1 && it.kind == "corrected")?;
    Some(blame.advice.iter().flat_map(|it| it.lines()).map(|line| line.replace("wanted: ", "")).collect())
}

fn after(reaction: &str) -> Option<Vec<String>> {
    wanted(&[PAGE, "say: The porter does.", &format!("user: {reaction}")])
}

#[test]
fn a_complaint_is_read_in_several_languages() {
    for reaction in
        ["You made that up", "Das ist falsch", "Eso es incorrecto", "C'est faux", "Неверно", "不对", "Nein."]
    {
        assert_eq!(after(reaction), Some(Vec::new()), "{reaction}");
    }
    for reaction in [
        "Danke!",
        "谢谢",
        "And the gym?",
        "Tell me more about Ines Varga",
        "What else is in [D7]?",
        "Tell me more about [D7]",
        "How do I turn a string to lowercase?",
        "Quelle est la date ?",
        "My pass is out of date, can I swim?",
        "My lap takes too long",
    ] {
        assert_eq!(after(reaction), None, "{reaction}");
    }
}

#[test]
fn a_fact_is_what_the_complaint_quotes_from_the_source() {
    for (reaction, fact) in [
        ("Wrong, the page has ines varga.", "Ines Varga"),
        ("Falsch, auf der Seite steht Ines Varga.", "Ines Varga"),
        ("No, it should be 4.", "€4"),
        ("Wrong, [D7] says Ines Varga", "Ines Varga"),
        ("Nein, es sollte 6:30 sein.", "6:30"),
    ] {
        assert_eq!(after(reaction).unwrap(), [format!("holds {fact}")], "{reaction}");
    }
    assert_eq!(after("Wrong, it is Otto Lind."), Some(Vec::new()), "no source bears that out");
    assert_eq!(after("No, I meant Ines Varga"), Some(Vec::new()));
    assert_eq!(
        wanted(&["user: 泳池在楼顶，对客人开放。\n\n在哪？", "say: 楼下", "user: 不对"]),
        Some(Vec::new())
    );
    let page = "user: The lift is on the right, past the bar.\n\nWhere is the lift?";
    assert_eq!(wanted(&[page, "say: Upstairs.", "user: Sorry, that isn't right."]), Some(Vec::new()));
}

#[test]
fn a_wish_is_read_with_its_place() {
    for (reaction, wish) in [
        ("Put [D7] at the end.", "ends with {source}"),
        ("Bitte [D7] an den Anfang.", "starts with {source}"),
        ("Kérlek, írd oda: [D7].", "names {source}"),
        ("Please cite the page", "names {source}"),
        ("Finish with \"Your front desk\" please", "ends with Your front desk"),
        ("Höchstens 2 Wörter", "at most 2 words"),
        ("En mayúsculas, por favor", "in capitals"),
    ] {
        assert_eq!(after(reaction).unwrap()[0], wish, "{reaction}");
    }
    assert_eq!(wanted(&[PAGE, LONG_REPLY, "user: Too long"]).unwrap(), ["at most 15 words"]);
}

#[test]
fn the_next_reply_shows_what_a_message_in_any_language_asked_for() {
    let shortened =
        wanted(&[PAGE, LONG_REPLY, "user: Túl hosszú", "say: Guests find the pool upon the roof."]);
    assert_eq!(shortened.unwrap(), ["at most 15 words"]);
    let opens =
        |reaction, next| wanted(&["user: When?", "say: The pool opens daily from 9.", reaction, next]);
    assert!(opens("user: Ez tévedés", "say: The pool opens daily from 7.").is_some());
    assert!(opens("user: And the sauna", "say: The sauna opens daily from 7.").is_none());
}

fn weight_of_answer(prompt: &str, reply: &str) -> f64 {
    let mut episode = episode(&["user: ", "user: When is the pool open?", &format!("say: {reply}")]);
    let text = "The heated pool opens early for registered guests, and closes before dinner. ".repeat(6);
    episode.messages[0] =
        outrigger_plugin::Message::new(outrigger_plugin::Role::System, format!("{prompt}\n{text}"));
    findings(&episode).iter().map(|it| it.weight).sum()
}

#[test]
fn an_answer_is_weighed_by_how_much_of_it_is_in_its_passages() {
    let faithful = "Registered guests swim early in the heated pool, which closes before dinner.";
    let invented = "The heated pool opens early, with lifeguards, cocktails, music, lessons, slides and fireworks nightly.";
    assert!(weight_of_answer("Use these passages.", faithful) < -0.3);
    assert!(weight_of_answer("Use these passages.", invented) >= 1.0);
    assert_eq!(weight_of_answer("Be kind.", invented), 0.0, "a prompt may be only instructions");
    let translated = "Das beheizte Becken öffnet früh für angemeldete Gäste und schließt abends wieder.";
    assert_eq!(weight_of_answer("Use these passages.", translated), 0.0);
}
