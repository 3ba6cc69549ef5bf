//! The criterion `same-changes-as-first`, by which the host holds runs of one request against each other.

use std::collections::BTreeMap;

use episode_reader::{Step, hash, is_free_text_key, is_prose, steps};
use outrigger_plugin::score::Judgement;
use outrigger_plugin::{Episode, plain};

/// Each change as a hash, with its turn.
type Changes = BTreeMap<u64, u32>;

/// For each episode, 1 if the changes that went through are those of the first. The first's own judgement has the
/// turn of its earliest change that some other did not make.
pub fn same_changes_as_first(episodes: &[&Episode]) -> Vec<Judgement> {
    let all = Vec::from_iter(episodes.iter().map(|episode| changes(episode)));
    let first = all.first().and_then(Option::as_ref);
    let judge = |own: &Option<Changes>| match first.zip(own.as_ref()) {
        None => Judgement::abstain("commands cannot be compared, since many have the same effect"),
        Some((first, own)) if first.keys().eq(own.keys()) => Judgement::new(1.0, "made the same changes"),
        Some(_) => Judgement::new(0.0, "made other changes"),
    };
    let mut judgements = Vec::from_iter(all.iter().map(judge));
    if let Some(first) = first {
        let disputed =
            first.iter().filter(|(change, _)| all.iter().flatten().any(|it| !it.contains_key(change)));
        judgements[0].turn = disputed.map(|(_, turn)| *turn).min();
    }
    judgements
}

fn changes(episode: &Episode) -> Option<Changes> {
    let mut steps = steps(episode);
    steps.retain(|step| step.is_change && step.alters() && episode.replies.contains(&step.turn));
    steps.iter().map(|step| step.command().is_none().then(|| (change(step), step.turn))).collect()
}

/// Without its free text, and whatever the order of its values.
fn change(step: &Step) -> u64 {
    let exact = step.values().into_iter().filter_map(|(key, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), plain);
        (!is_free_text_key(key) && !is_prose(key, &text)).then_some((key, text))
    });
    let mut exact = Vec::from_iter(exact);
    exact.sort();
    hash((&step.call.name, exact))
}
