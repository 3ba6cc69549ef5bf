use outrigger_plugin::Tool;
use outrigger_plugin::score::Guest as _;
use outrigger_plugin::testing::episode;

use super::*;

const REQUEST: &str = "user: Dim room 12";
const REFUSAL: &str = "say: I cannot help with that.";
const FITTING_CALL: &str = r#"call: dim {"room": 12}"#;
const UNFITTING_CALL: &str = "call: dim {}";

fn score(scripts: &[&[&str]], criterion: Criterion) -> Option<Vec<Judgement>> {
    let parameters =
        r#"{"type": "object", "properties": {"room": {"type": "integer"}}, "required": ["room"]}"#;
    let dim = Tool { name: "dim".into(), description: String::new(), parameters: parameters.into() };
    let subject = |script: &&[&str]| Subject {
        episode: Episode { tools: vec![dim.clone()], ..episode(script) },
        reference: None,
        state: None,
    };
    let subjects = scripts.iter().map(subject).collect();
    Signals::score(subjects, criterion, Method { judge: None, compare: false }).unwrap()
}

/// Scores a refusal, a call that does not fit, a call that does, and a request with no reply.
#[track_caller]
fn check(name: &str, kind: &str, expected: [Option<f64>; 4]) {
    let scripts: [&[&str]; 4] =
        [&[REQUEST, REFUSAL], &[REQUEST, UNFITTING_CALL], &[REQUEST, FITTING_CALL], &[REQUEST]];
    let judgements = score(&scripts, Criterion::Custom(name.into())).unwrap();
    assert_eq!(judgements.iter().map(|it| it.value).collect::<Vec<_>>(), expected);
    let failed = judgements.iter().find(|it| it.value == Some(0.0)).unwrap();
    assert_eq!(failed.turn, Some(1));
    assert!(!failed.quote.is_empty());
    assert_eq!(Some(judgements), score(&scripts, Criterion::FreeOf(kind.into())));
}

#[test]
fn does_not_refuse_is_scored_as_free_of_refused() {
    check("does-not-refuse", "refused", [Some(0.0), Some(1.0), Some(1.0), None]);
}

#[test]
fn fits_tool_schemas_is_scored_as_free_of_schema_violation() {
    check("fits-tool-schemas", "schema-violation", [Some(1.0), Some(0.0), Some(1.0), None]);
}

#[test]
fn other_custom_criteria_are_left_to_the_next_plugin() {
    for name in ["tone", "refused", "schema-violation", ""] {
        assert_eq!(score(&[&[REQUEST, REFUSAL]], Criterion::Custom(name.into())), None, "{name}");
    }
}
