use outrigger_plugin::group::Grouping;

use super::*;
use crate::modes::group;

fn keys(grouping: &Grouping) -> Vec<&str> {
    grouping.assignments.iter().map(|assignment| assignment.failure_mode.as_str()).collect()
}

fn by_topic(text: &str) -> Result<Vec<f32>, Refusal> {
    Ok(if text.contains("bulb") { vec![2.0, text.len() as f32 / 100.0] } else { vec![0.0, 1.0] })
}

fn errors() -> [MinedEpisode; 3] {
    ["no bulb", "fuse blown", "the bulb is gone"].map(tool_error)
}

#[test]
fn with_no_model_episodes_are_grouped_by_lesson_rule_and_structure() {
    let missed = mined(&["user: Dim 12", "say: Eh", "user: No", DIM], &[1], 3);
    let hinted = found(&["user: Dim 12", DIM], vec![finding(1, "slow", 0.5)]);
    let mut labelled_good = tool_error("busy");
    labelled_good.failure_score = 0.0;
    let episodes = [missed, breach(None), tool_error("no bulb"), hinted, labelled_good];
    let grouping = group(&episodes, Vec::new(), &Scripted::default(), 0.8);
    assert_eq!(keys(&grouping), ["missed dim", "broke rule doors", "tool-error at dim"]);
    let lesson = &grouping.assignments[0];
    assert_eq!((lesson.turn, lesson.reference.as_ref()), (1, episodes[0].episode.messages.get(3)));
    assert_eq!(grouping.new_modes.len(), 3);
    assert_eq!(group(&episodes, grouping.new_modes, &Scripted::default(), 0.8).new_modes, []);
}

#[test]
fn embeddings_part_what_structure_would_join_and_keys_are_stable() {
    let writer = Some(Ok(r#"{"name": "Dims a\ndead lamp"}"#.into()));
    let models = Scripted { embedder: Some(by_topic), writer, ..Scripted::default() };
    let first = group(&errors(), Vec::new(), &models, 0.8);
    let [bulb, fuse, bulb_again] = keys(&first)[..] else { panic!("{first:?}") };
    assert!(bulb == bulb_again && bulb != fuse && bulb.len() < 30, "{first:?}");
    assert_eq!(first.new_modes[0].name.lines().next(), Some("Dims a dead lamp"));
    assert_eq!(group(&errors(), Vec::new(), &models, 0.8), first);

    let later = group(&[tool_error("that bulb again")], first.new_modes.clone(), &models, 0.8);
    assert_eq!((keys(&later), later.new_modes.len()), (vec![bulb], 0));
    assert_eq!(group(&errors(), Vec::new(), &models, 1.0).new_modes.len(), 3);
}

#[test]
fn a_failing_embedder_or_writer_falls_back_on_structure() {
    let refused: Embedder = |_| Err(Refusal::OverBudget("spent".into()));
    for embedder in [refused, |_| Ok(vec![0.0, 0.0]), |_| Ok(Vec::new())] {
        let models = Scripted { embedder: Some(embedder), ..Scripted::default() };
        assert_eq!(keys(&group(&errors(), Vec::new(), &models, 0.8)), ["tool-error at dim"; 3]);
    }
    let writer = Some(Err(Refusal::Unavailable("down".into())));
    let models = Scripted { embedder: Some(by_topic), writer, ..Scripted::default() };
    let name = group(&errors(), Vec::new(), &models, 0.8).new_modes.remove(0).name;
    assert!(
        name.starts_with("tool-error at dim\nA call of dim fails, and is not mended.\nPut what"),
        "{name}"
    );
}

#[test]
fn a_bad_similarity_is_named() {
    assert_eq!(crate::similarity(Some("0.5".into())), Ok(0.5));
    for bad in ["80", "NaN", "high"] {
        assert!(crate::similarity(Some(bad.into())).unwrap_err().contains("`similarity`"));
    }
}
