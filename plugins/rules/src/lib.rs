//! Scores the criteria that need no judge, by comparing a rollout's tool calls with the reference's.

use exports::outrigger::plugin::score::{Guest, Judgement};
use outrigger_plugin::{Criterion, Message, ToolArgument, ToolCall, same_value};
use serde_json::Value;

outrigger_plugin::plugin!(
    Rules,
    "package outrigger:rules; world rules { export outrigger:plugin/score@0.1.0; }"
);

struct Rules;

impl Guest for Rules {
    fn score(
        transcript: Vec<Message>,
        criterion: Criterion,
        reference: Message,
    ) -> Result<Judgement, String> {
        let made: Vec<ToolCall> = transcript.into_iter().flat_map(|message| message.tool_calls).collect();
        let wanted = &reference.tool_calls;
        if wanted.iter().any(|call| call.parsed_arguments().is_none()) {
            return Ok(Judgement {
                value: None,
                reason: "the reference's arguments are not a JSON object".into(),
            });
        }
        let holds = match &criterion {
            Criterion::CallsTool(tool) => made.iter().any(|call| call.name == *tool),
            Criterion::ArgumentAsReference(argument) => {
                let to_tool = wanted.iter().filter(|call| call.name == argument.tool);
                each_has_a_partner(to_tool, &made, |want, call| same_argument(argument, want, call))
            }
            Criterion::NoExtraCalls => each_has_a_partner(&made, wanted, |call, want| call.name == want.name),
            Criterion::SameCallsAsReference => {
                made.len() == wanted.len() && each_has_a_partner(wanted, &made, same_call)
            }
        };
        Ok(Judgement {
            value: Some(f64::from(holds)),
            reason: format!("made {}; the reference made {}", list(&made), list(wanted)),
        })
    }
}

/// Whether every call matches a candidate of its own, in any order.
fn each_has_a_partner<'a>(
    calls: impl IntoIterator<Item = &'a ToolCall>,
    candidates: &[ToolCall],
    matches: impl Fn(&ToolCall, &ToolCall) -> bool,
) -> bool {
    let mut free: Vec<_> = candidates.iter().collect();
    calls.into_iter().all(|call| {
        let partner = free.iter().position(|candidate| matches(call, candidate));
        partner.map(|index| free.swap_remove(index)).is_some()
    })
}

fn same_argument(argument: &ToolArgument, wanted: &ToolCall, made: &ToolCall) -> bool {
    let value =
        |call: &ToolCall| Some(call.parsed_arguments()?.remove(&argument.name).unwrap_or(Value::Null));
    made.name == wanted.name
        && value(wanted).zip(value(made)).is_some_and(|(wanted, made)| same_value(&wanted, &made))
}

fn same_call(wanted: &ToolCall, made: &ToolCall) -> bool {
    let arguments = wanted.parsed_arguments().zip(made.parsed_arguments());
    made.name == wanted.name
        && arguments.is_some_and(|(wanted, made)| same_value(&wanted.into(), &made.into()))
}

fn list(calls: &[ToolCall]) -> String {
    if calls.is_empty() {
        return "no tool call".into();
    }
    calls.iter().map(|call| format!("{}({})", call.name, call.arguments)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use outrigger_plugin::testing::message;

    use super::*;

    const DIM: &str = r#"call: dim {"room": 12, "note": "late"}"#;

    /// The scores for: calls the tool, right room, no extra calls, same calls.
    fn scores(transcript: &[&str], reference: &str) -> [Option<f64>; 4] {
        let room = Criterion::ArgumentAsReference(ToolArgument { tool: "dim".into(), name: "room".into() });
        [Criterion::CallsTool("dim".into()), room, Criterion::NoExtraCalls, Criterion::SameCallsAsReference]
            .map(|criterion| {
                Rules::score(
                    transcript.iter().map(|line| message(line)).collect(),
                    criterion,
                    message(reference),
                )
                .unwrap()
                .value
            })
    }

    #[test]
    fn each_criterion_catches_its_own_fault() {
        for (transcript, expected) in [
            (&[DIM][..], [1.0, 1.0, 1.0, 1.0]),
            (&[r#"call: dim {"note": "other words", "room": "12"}"#], [1.0, 1.0, 1.0, 0.0]),
            (&[r#"call: dim {"room": 13}"#], [1.0, 0.0, 1.0, 0.0]),
            (&[r#"call: dim {"room": 12"#], [1.0, 0.0, 1.0, 0.0]),
            (&[r#"call: off {"room": 12}"#], [0.0, 0.0, 0.0, 0.0]),
            (&[DIM, DIM], [1.0, 1.0, 0.0, 0.0]),
            (&["say: I called dim for room 12"], [0.0, 0.0, 1.0, 0.0]),
        ] {
            assert_eq!(scores(transcript, DIM), expected.map(Some), "{transcript:?}");
        }
    }

    #[test]
    fn a_broken_reference_scores_nothing() {
        assert_eq!(scores(&[DIM], "call: dim {"), [None; 4]);
    }
}
