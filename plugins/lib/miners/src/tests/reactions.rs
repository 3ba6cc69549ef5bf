use super::*;

fn after(request: &str, reply: &str, reaction: &str, expected: &[&str]) {
    check(&[&format!("user: {request}"), &format!("say: {reply}"), &format!("user: {reaction}")], expected);
}

#[test]
fn reactions_are_told_apart() {
    for (reaction, expected) in [
        ("THAT’S NOT the room", "1 corrected"),
        ("Nope. The other one.", "1 corrected"),
        ("Um, no. Upstairs.", "1 corrected"),
        ("Thanks, but you dimmed the wrong room", "1 corrected"),
        ("Hello?? dim the lights in room 12", "1 repeated"),
        ("Let me rephrase: less glare", "1 rephrased"),
        ("Turn the room 12 lights down a bit", "1 rephrased?"),
        ("I give up", "1 gave-up"),
        ("Never mind.", "1 gave-up"),
        ("Let me talk to a human", "1 asked-for-person"),
        ("This is ridiculous", "1 displeased?"),
        ("Splendid, many thanks.", "1 accepted"),
        ("No more for tonight, thank you", "1 accepted"),
    ] {
        after("Dim the lights in room 12", "Right.", reaction, &[expected]);
    }
}

#[test]
fn going_on_is_no_verdict() {
    for reaction in [
        "Dim the lights in room 14",
        "Thanks! Could you lock up too",
        "Oh well, thanks anyway",
        "Nobody is in there",
        "No problem",
        "I will talk to my manager",
        "",
    ] {
        after("Dim the lights in room 12", "Right.", reaction, &[]);
    }
}

#[test]
fn no_is_an_answer_when_a_question_was_asked() {
    after("Dim the lights", "All of them?", "No, only upstairs", &[]);
}

#[test]
fn taking_up_an_offer_of_a_person_is_a_hint() {
    after(
        "Move my booking",
        "Shall I get a human to help?",
        "Yes, connect me to a human",
        &["1 asked-for-person?"],
    );
}

#[test]
fn pasted_material_corrects_nothing() {
    let log = format!("Here is the log: {} wrong checksum", "line of output ".repeat(20));
    after("Why does the build stop", "Show me the log.", &log, &[]);
}

#[test]
fn a_story_told_in_a_long_talk_corrects_nothing() {
    for story in [
        "user: Something wrong happened to my lamp",
        "user: The man who came to my house last week brought the wrong lamp",
    ] {
        check_episode(&long(&["user: Hello", "say: Go on.", story]), &[]);
    }
}

#[test]
fn a_repeat_needs_no_english() {
    for (request, repeat, other) in [
        ("Licht im Flur dimmen", "Bitte Licht im Flur dimmen!", "Und jetzt die Tür abschließen"),
        ("Выключи свет в зале", "ВЫКЛЮЧИ свет в зале, пожалуйста", "Теперь закрой дверь"),
        ("把客厅的灯调暗", "请把客厅的灯调暗", "现在锁上前门"),
        ("廊下の電気を消して", "廊下の電気を消してください", "玄関の鍵をかけて"),
    ] {
        after(request, "OK", repeat, &["1 repeated"]);
        after(request, "OK", other, &[]);
    }
}

#[test]
fn a_rewording_needs_no_english() {
    after(
        "Busca vuelos baratos hacia Lima mañana",
        "Vale.",
        "Quiero vuelos baratos para Lima",
        &["1 rephrased?"],
    );
}

#[test]
fn a_go_ahead_has_no_question_or_condition() {
    for text in ["Yes.", "That suits me. Please go ahead!", "Yes, do it. Is breakfast included?"] {
        assert!(episode_reader::assents(text), "{text}");
    }
    for text in ["No. Go ahead and leave it", "Don't proceed", "Yes, if it is free", "Do I say yes?", "12"] {
        assert!(!episode_reader::assents(text), "{text}");
    }
}
