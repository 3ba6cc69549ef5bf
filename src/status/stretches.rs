//! Each agent's failure rate, cut wherever a release changed who answers it.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::census::{EpisodeCard, EpisodeState};
use super::periods::period_of;
use crate::model::*;
use crate::stats;

/// One agent's mined episodes, from one change of who answers it to the next.
#[derive(Serialize, ToSchema)]
pub struct Stretch {
    agent: String,
    /// Null for the agent's first.
    began_with: Option<Change>,
    /// Whether a canary had a share of its traffic.
    has_canary: bool,
    #[serde(flatten)]
    failures: Failures,
    /// One for each period in which it has episodes.
    points: Vec<Point>,
}

#[derive(Serialize, ToSchema)]
struct Change {
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    step: Step,
    checkpoint: Option<CheckpointId>,
}

#[derive(Serialize, ToSchema)]
struct Point {
    /// That of its middle episode. Its period may have begun before the stretch did.
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    #[serde(flatten)]
    failures: Failures,
}

#[derive(Serialize, ToSchema)]
struct Failures {
    mined: usize,
    failed: usize,
    rate: Option<Estimate>,
}

impl Failures {
    fn of(cards: &[&EpisodeCard]) -> Self {
        let failed = cards.iter().filter(|card| card.state == EpisodeState::Failed).count();
        Self { mined: cards.len(), failed, rate: stats::share(failed as f64, cards.len() as f64) }
    }
}

/// By agent, and then oldest first, as the cards and the releases must be.
pub(super) fn stretches<'a>(
    cards: impl Iterator<Item = &'a EpisodeCard>,
    releases: &[Release],
    period_starts: &[Time],
) -> Vec<Stretch> {
    let mut by_agent = BTreeMap::<&str, Vec<_>>::new();
    cards.for_each(|card| by_agent.entry(&card.agent).or_default().push(card));
    let mut stretches = Vec::new();
    for (agent, mut cards) in by_agent {
        let changes = changes(releases.iter().filter(|it| it.target.agent == agent));
        // A log does not say which checkpoint answered, and one with no times is dated by its import.
        cards.retain(|card| !card.is_imported || changes.first().is_none_or(|(first, _)| card.at < first.at));
        let mut ends =
            Vec::from_iter(changes.iter().map(|(it, _)| cards.partition_point(|card| card.at < it.at)));
        ends.push(cards.len());
        let beginnings =
            [(None, false)].into_iter().chain(changes.into_iter().map(|(it, canary)| (Some(it), canary)));
        let mut start = 0;
        for ((began_with, has_canary), end) in beginnings.zip(ends) {
            // A clock that was set back can put a release before the one that it followed.
            let own = &cards[start..end.max(start)];
            start += own.len();
            let period = |card: &EpisodeCard| period_of(period_starts, card.at);
            let by_period = own.chunk_by(|a, b| period(a) == period(b)).filter(|it| period(it[0]).is_some());
            stretches.push(Stretch {
                agent: agent.into(),
                began_with,
                has_canary,
                failures: Failures::of(own),
                points: by_period
                    .map(|it| Point { at: it[it.len() / 2].at, failures: Failures::of(it) })
                    .collect(),
            });
        }
    }
    stretches
}

/// The releases that moved traffic, each with whether a canary ran after it.
fn changes<'a>(releases: impl Iterator<Item = &'a Release>) -> Vec<(Change, bool)> {
    let mut answerers = BTreeMap::<&Target, (Option<&CheckpointId>, bool)>::new();
    let mut changes = Vec::new();
    for release in
        releases.filter(|it| matches!(it.step, Step::Canary | Step::Live | Step::Rollback | Step::Pin))
    {
        let after = (release.live.as_ref(), release.step == Step::Canary);
        if answerers.insert(&release.target, after).unwrap_or_default() != after {
            let change =
                Change { at: release.at, step: release.step, checkpoint: release.checkpoint.clone() };
            changes.push((change, answerers.values().any(|(_, is_canary)| *is_canary)));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Time {
        Time::from_timestamp(second, 0).unwrap()
    }

    fn card(agent: &str, second: i64, state: EpisodeState) -> EpisodeCard {
        let agent = agent.into();
        EpisodeCard {
            bits: 0,
            at: at(second),
            agent,
            calls: 1,
            is_imported: false,
            is_mined: true,
            state,
            is_grouped: false,
            modes: [].into(),
        }
    }

    fn release(second: i64, step: &str, live: Option<&str>) -> Release {
        let release = json!({
            "id": "", "at": at(second), "agent": "desk", "model": "base", "step": step, "checkpoint": "new",
            "live": live, "reason": "", "forced": false, "measures": [],
        });
        serde_json::from_value(release).unwrap()
    }

    #[test]
    fn a_period_is_cut_where_its_own_agents_traffic_moved() {
        use EpisodeState::{Failed, Good};
        let cards = [
            card("desk", 1, Failed),
            card("desk", 15, Failed),
            card("desk", 35, Good),
            card("desk", 45, Good),
            EpisodeCard { is_imported: true, ..card("desk", 45, Failed) },
            card("other", 46, Failed),
        ];
        let releases = [
            release(10, "shadow", None),
            release(12, "rollback", None),
            release(20, "approve", None),
            release(30, "canary", None),
            release(40, "live", Some("new")),
            release(42, "pin", Some("new")),
        ];
        let stretches = stretches(cards.iter(), &releases, &[at(0)]);
        let seen = stretches.iter().map(|it| {
            let step = it.began_with.as_ref().map(|change| change.step);
            (
                &*it.agent,
                step,
                it.has_canary,
                it.failures.failed,
                it.failures.mined,
                it.points[0].at.timestamp(),
            )
        });
        assert_eq!(
            Vec::from_iter(seen),
            [
                ("desk", None, false, 2, 2, 15),
                ("desk", Some(Step::Canary), true, 0, 1, 35),
                ("desk", Some(Step::Live), false, 0, 1, 45),
                ("other", None, false, 1, 1, 46),
            ]
        );
    }
}
