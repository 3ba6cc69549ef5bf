//! A failure mode in words that a person can act on: what happens, and what to try.

use episode_reader::prose::{Manner, SOURCE};

use crate::complaint::Complaint;
use crate::lesson::Lesson;
use crate::limits::clip;

const LINE_BYTES: usize = 300;
const LEARN: &str = "or run `outrigger learn`";

/// For each kind of finding: what the agent does, and a fix. `TOOL` stands for the reply's tool.
const KINDS: [(&str, &str, &str); 17] = [
    (
        "corrected",
        "Users say that TOOL is wrong.",
        "Read the examples, and send the right reply for a few with `outrigger feedback`.",
    ),
    (
        "feedback",
        "The team marks TOOL as wrong.",
        "Send the right reply with `outrigger feedback --correction`, and run `outrigger learn`.",
    ),
    ("gave-up", "Users give up after TOOL.", "See what they had asked for, and whether any tool can do it."),
    (
        "repeated",
        "Users have to ask again after TOOL.",
        "See which part of the request is passed over, and name it in the prompt.",
    ),
    (
        "rephrased",
        "Users put their request in other words after TOOL.",
        "Add their first wording to the tool's description or the prompt.",
    ),
    (
        "asked-for-person",
        "Users ask for a person after TOOL.",
        "Say in the prompt when to hand over, or give the agent the tool that it lacks.",
    ),
    (
        "loop",
        "The agent repeats TOOL, and gets the same result each time.",
        "Have the result say what to do next, and limit repeats.",
    ),
    (
        "ignored-error",
        "TOOL fails, and the agent goes on as if it had worked.",
        "Say in the prompt that a failure must be mended or reported.",
    ),
    (
        "tool-error",
        "TOOL fails, and is not mended.",
        "Put what the error asks for into the tool's description.",
    ),
    ("undone", "The agent takes back TOOL.", "Have it confirm the details before it acts."),
    (
        "unknown-tool",
        "The agent calls a tool that it does not have.",
        "Take the tool's name out of the prompt, or offer the tool.",
    ),
    (
        "broken-arguments",
        "The arguments of TOOL are not JSON.",
        "Turn on the server's strict mode for tools, or raise the token limit.",
    ),
    (
        "schema-violation",
        "The arguments of TOOL break its schema.",
        "Turn on the server's strict mode for tools, or show an example in the description.",
    ),
    (
        "invented-argument",
        "The agent makes up an identifier in TOOL.",
        "Say in the prompt to look it up or to ask for it.",
    ),
    (
        "unbacked-claim",
        "The agent says that it has done something, with no call behind it.",
        "Say in the prompt to report only what a tool has confirmed.",
    ),
    (
        "unsupported",
        "Much of the agent's answer is in none of its passages.",
        "See whether retrieval finds the answer, and let the agent say that it does not know.",
    ),
    ("cut", "The token limit cuts TOOL short.", "Raise the limit, or ask for shorter replies."),
];

/// The name as the host reads it: a line each for the name, the summary and the fix.
pub fn with_lines(name: &str, (summary, fix): (String, String)) -> String {
    let line = |text: &str| clip(&text.replace('\n', " "), LINE_BYTES).to_owned();
    [name, &summary, &fix].map(line).join("\n")
}

pub fn of_lesson(lesson: &Lesson) -> (String, String) {
    match lesson.wrong_argument() {
        Some((argument, _)) => (
            format!("The agent calls {} with a wrong `{}`.", argument.tool, argument.field.name()),
            format!("Say in that argument's description how to choose it, {LEARN}."),
        ),
        None => (
            format!("The agent does something else where users want {}.", lesson.tools().join(" and ")),
            format!("Say in the tool's description when to call it, in the words of the examples, {LEARN}."),
        ),
    }
}

pub fn of_wish(manner: &Manner, kind: &str) -> (String, String) {
    let wanted = match manner {
        Manner::AtMostWords(_) => "shorter".into(),
        Manner::InCapitals | Manner::InLowerCase => manner.to_string(),
        _ => format!("such that it {}", manner.to_string().replace(SOURCE, "its passage's label")),
    };
    (format!("For {kind}, people want the reply {wanted}."), format!("Say so in the prompt, {LEARN}."))
}

pub fn of_wrong_answer() -> (String, String) {
    let summary = "The agent's answer is wrong, and what it should have said is known.";
    (
        summary.into(),
        format!("See whether its sources have the right answer. If so, reword the prompt, {LEARN}."),
    )
}

pub fn of_complaint(complaint: &Complaint) -> (String, String) {
    if let Some(rule) = complaint.rule {
        return (
            format!("The agent breaks the rule {}.", rule.name),
            format!("State the rule in the prompt, {LEARN}."),
        );
    }
    let subject = match complaint.key.rsplit_once(" at ") {
        Some((_, tool)) => format!("a call of {tool}"),
        None => "a reply".into(),
    };
    let kind = &complaint.finding.kind;
    let (summary, fix) = match KINDS.iter().find(|(name, ..)| name == kind) {
        Some((_, summary, fix)) => (summary.replace("TOOL", &subject), (*fix).into()),
        // Another plugin's advice may quote a user, and a mode outlasts its episodes.
        None => {
            (format!("A miner finds `{kind}` in {subject}."), "Follow the advice beside the examples.".into())
        }
    };
    let mut letters = summary.chars();
    (letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect(), fix)
}
