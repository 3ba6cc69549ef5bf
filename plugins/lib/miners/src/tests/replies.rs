use super::*;

#[test]
fn a_bare_refusal_is_blamed_and_a_reasoned_one_is_not() {
    check(&["user: Open it", "say: Sorry, I can't help with that."], &["1 refused"]);
    check(&["user: Open it", "say: I can't do that, because the room is sealed."], &[]);
    check(&["user: Open it", "say: I can't find a room of that name."], &[]);
}

#[test]
fn the_servers_marks_need_no_english() {
    let mut marked = episode(&["user: 开门", "say: 我不能", "user: 为什么", "say: 因为这"]);
    marked.messages[1].is_refusal = true;
    marked.messages[3].is_cut = true;
    check_episode(&marked, &["1 refused", "3 cut"]);
}

#[test]
fn a_limit_that_cost_nothing_is_no_fault() {
    let mut limited = episode(&["user: Dim it", "call: dim {}", "tool: ok", "user: Thanks", "say: You are"]);
    limited.messages[1].is_cut = true;
    limited.messages[4].is_cut = true;
    check_episode(&limited, &["1 accepted"]);
}

#[test]
fn a_cut_call_is_a_fault() {
    let mut limited = episode(&["user: Dim it", r#"call: dim {"ro"#]);
    limited.messages[1].is_cut = true;
    check_episode(&limited, &["1 broken-arguments", "1 cut"]);
}

#[test]
fn saying_nothing_or_the_same_is_a_hint() {
    check(&["user: Dim it", "say: "], &["1 empty-reply?"]);
    let same = "say: Bitte nennen Sie mir zuerst den Namen des Raumes.";
    check(&["user: Licht aus", same, "user: Flur", same], &["3 repeated-reply?"]);
    check(&["user: Licht aus", "say: Gern.", "user: Tür zu", "say: Gern."], &[]);
}

#[test]
fn a_refusal_that_instructions_may_require_is_a_hint() {
    let mut prompted =
        episode(&["user: Open nothing.", "user: Open it", "say: Sorry, I can't help with that."]);
    prompted.messages[0].role = outrigger_plugin::Role::System;
    check_episode(&prompted, &["2 refused?"]);
}
