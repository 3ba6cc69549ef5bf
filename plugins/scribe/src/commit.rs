//! A commit with its change taken out. No model is needed: its own tests say whether a reply is right.

use outrigger_plugin::Criterion;
use outrigger_plugin::synthesize::{Commit, Task};

use crate::task::one_turn;
use crate::words::Words;

const LEAST_WORDS: usize = 4;
/// Such a message describes another commit, or none.
const UNDESCRIBED: [&str; 5] = ["fixup!", "squash!", "amend!", "wip", "revert"];
/// The host's limit is 16 KiB.
const HINT_BYTES: usize = 4 << 10;
const REQUEST: &str = "Reply with one unified diff, as `git diff` writes it, that makes this change so that \
    the tests pass. Leave the tests out of it.";

#[derive(Clone, Copy)]
pub struct Limits {
    pub opening_bytes: usize,
    pub change_bytes: usize,
}

/// Or why there is none.
pub fn task(commit: &Commit, limits: Limits) -> Result<Task, &'static str> {
    let description = description(&commit.message).ok_or("its description says too little")?;
    if commit.change.len() > limits.change_bytes {
        return Err("its change is over max_change_bytes");
    }
    let mut parts = vec![
        format!("Make this change to a repository:\n\n{description}"),
        format!("Its tests have already been changed:\n\n{}", fenced("diff", &commit.tests)),
    ];
    parts.extend(
        commit.files.iter().map(|file| format!("{} is now:\n\n{}", file.path, fenced("", &file.text))),
    );
    parts.push(REQUEST.into());
    let opening = parts.join("\n\n");
    if opening.len() > limits.opening_bytes {
        return Err("its opening is over max_opening_bytes");
    }
    Ok(one_turn(
        opening,
        fenced("diff", &commit.change),
        Criterion::PassesTests,
        places(&commit.change),
        "commits",
    ))
}

/// Without trailers such as `Signed-off-by`, which name people and say nothing of the change.
fn description(message: &str) -> Option<String> {
    let is_trailer = |line: &str| {
        line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(char::is_whitespace))
    };
    let lines = message.trim().lines().enumerate().filter(|(number, line)| *number == 0 || !is_trailer(line));
    let description = lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n");
    let first_word = description.split([' ', ':']).next()?.to_lowercase();
    let says_enough = Words::of(&description).count() >= LEAST_WORDS && !UNDESCRIBED.contains(&&*first_word);
    says_enough.then(|| description.trim_end().into())
}

/// Where the change goes, and not what it is.
fn places(change: &str) -> String {
    let headers = change.lines().filter(|line| line.starts_with("diff --git ") || line.starts_with("@@ "));
    let mut hint =
        headers.fold("One solution changes these places:".to_owned(), |all, line| all + "\n" + line);
    hint.truncate(hint.floor_char_boundary(HINT_BYTES));
    hint
}

/// The fence is longer than any in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}
