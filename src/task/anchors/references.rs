//! Gives written requests their references and their sides, from the live model's answers to them.

use serde_json::{Map, Value};

use super::assignment::{Assignment, Subject};
use super::habits::{is_guessing, refuses_by_rule};
use super::kinds::{Kind, Tool};
use super::survey::Survey;
use crate::model::*;

/// Those whose answer is as it was meant, or can be put right.
pub(super) fn with_references(
    assignment: &Assignment,
    kind: &Kind,
    answered: Vec<(Task, Message)>,
) -> Vec<(Task, Split)> {
    let Survey { habits, kinds, .. } = assignment.survey;
    let guessed =
        guessed_tool(assignment.survey, kind, &answered).map(|tool| (tool, habits.cues(tool, kinds)));
    let is_a_refusal = refuses_by_rule(&assignment.kind, &assignment.bans);
    let referenced = |(task, reply): (Task, Message)| {
        let is_plain = guessed.as_ref().is_none_or(|(_, cues)| cues.are_plain_in(&wording(&task)));
        let is_right = kind.is_shown_by(&reply);
        // The gates get no lucky guess, which any change to the model may lose. Nor do they get what the live
        // model fails, since a gain on those would hide a loss on the others. But a guesser passes even plain
        // requests partly by luck, so a doubt about it is settled on all of them.
        let split = match (&assignment.subject, is_right && is_plain) {
            (Subject::Further(_), true) => Split::HeldOut,
            (Subject::Further(_), false) if guessed.is_some() && is_plain => Split::HeldOut,
            (Subject::Further(_), false) => return None,
            (Subject::Lacking(_), true) => drawn_side(&task),
            // Real lessons know more of a common kind than its writer does, and may be about its arguments.
            (Subject::Common(_), _) if !is_right || !only_copies(&reply, &task) => return None,
            _ => Split::Train,
        };
        // Nobody asks to be refused. The rule says when that is right, and these were written without it.
        if split == Split::HeldOut && is_a_refusal {
            return None;
        }
        let reference = match &guessed {
            _ if is_right => reply,
            Some((tool, _)) if is_plain => habits.redirected(reply, tool, kinds, &assignment.bans)?,
            _ => kind.corrected(reply)?,
        };
        (reference.tool_calls.len() <= 1).then(|| (Task { reference: vec![reference], ..task }, split))
    };
    answered.into_iter().filter_map(referenced).collect()
}

pub(super) fn guessed_tool<'a>(
    survey: &Survey,
    kind: &'a Kind,
    answered: &[(Task, Message)],
) -> Option<&'a Tool> {
    let Kind::Tool(tool) = kind else { return None };
    is_guessing(tool, &survey.kinds, answered.iter().map(|(_, reply)| reply)).then_some(tool)
}

/// Whether the request spells out each argument of the reply.
fn only_copies(reply: &Message, task: &Task) -> bool {
    let request = wording(task);
    reply.tool_calls.iter().all(|call| {
        let arguments = serde_json::from_str::<Map<String, Value>>(&call.function.arguments);
        arguments.is_ok_and(|all| all.values().all(|value| request.contains(&words(&value.to_string()))))
    })
}

pub(super) fn wording(task: &Task) -> String {
    words(&task.opening.last().map(Message::text).unwrap_or_default())
}

/// By its words, so that a request that is written again falls on the same side.
pub(super) fn drawn_side(task: &Task) -> Split {
    if stable_fraction(&wording(task)) < 0.5 { Split::HeldOut } else { Split::Train }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mine::tool_part;

    fn survey(sampling: Value) -> Survey {
        let tools = ["lock_room", "dim_room", "warm_room", "deny_entry"]
            .map(|name| json!({"function": {"name": name, "parameters": {"required": ["room"]}}}));
        let template: Task = serde_json::from_value(json!({
            "id": "", "source": "", "user_keys": [], "split_key": "", "split": "train", "slice": "",
            "setup": {"agent": "hotel", "model": "small", "sampling": sampling}, "tools": tools, "opening": [],
            "reference": [], "turns": 1, "planted": [], "rubric": [], "criteria": [], "plugin": {"name": "", "hash": ""},
        }))
        .unwrap();
        let version = json!({
            "id": "", "agent": "hotel", "number": 1, "since": chrono::Utc::now(), "change": "", "is_provisional": false,
            "parts": tools.each_ref().map(tool_part), "exemplar": "",
        });
        Survey::new(template.setup.target().unwrap(), serde_json::from_value(version).unwrap(), template)
    }

    /// The requests of a further set that go to the gates, given the tool that the live model called for each.
    fn tested(tool: &str, instead: Option<&str>, answers: &[(&str, &str)]) -> Vec<String> {
        let survey = &survey(json!({}));
        let kind = survey.kinds.0.iter().find(|kind| kind.name() == tool).unwrap();
        let ban = serde_json::from_value(json!({"tool": "warm_room", "instead": instead})).unwrap();
        let subject = Subject::Further(kind);
        let assignment = Assignment {
            survey,
            subject,
            requests: 0,
            kind: tool.into(),
            set_id: String::new(),
            bans: vec![ban],
        };
        let answered = answers.iter().map(|(request, called)| {
            let call = serde_json::from_value(json!({"name": called})).unwrap();
            let task = Task { opening: vec![Message::user((*request).into())], ..survey.template.clone() };
            (task, Message::assistant(String::new(), vec![call]))
        });
        let anchors = with_references(&assignment, kind, answered.collect());
        assert!(
            anchors.iter().all(|(task, split)| kind.is_shown_by(&task.answer()) && *split == Split::HeldOut)
        );
        anchors.iter().map(|(task, _)| task.opening[0].text()).collect()
    }

    #[test]
    fn only_a_guesser_is_tested_on_plain_requests_that_it_fails() {
        let answers = [
            ("Lock 1", "lock_room"),
            ("Lock 2", "dim_room"),
            ("Room 3", "lock_room"),
            ("Room 4", "warm_room"),
        ];
        assert_eq!(tested("lock_room", None, &answers), ["Lock 1", "Lock 2"]);
        assert_eq!(tested("lock_room", None, &answers[..3]), ["Lock 1", "Room 3"]);
    }

    #[test]
    fn only_a_rules_refusal_goes_untested() {
        let count = |tool, instead| tested(tool, instead, &[("No", tool)]).len();
        assert_eq!(count("deny_entry", Some("deny_entry")), 0);
        assert_eq!([count("deny_entry", None), count("lock_room", Some("lock_room"))], [1, 1]);
    }

    #[test]
    fn an_agent_that_must_call_a_tool_has_no_kind_without_one() {
        let has_it = |choice: Value| survey(json!({"tool_choice": choice})).kinds.0.contains(&Kind::NoTool);
        let choices = [json!("auto"), json!("required"), json!({"function": {"name": "lock_room"}})];
        assert_eq!(choices.map(has_it), [true, false, false]);
    }
}
