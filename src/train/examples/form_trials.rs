//! What each form of examples did on training tasks, and which did best.

use std::collections::BTreeMap;

use crate::model::{Form, FormTrial, Nearest, Placement, TaskId};

/// Highest first, since of two that gain as much the higher adds fewer tokens.
const LEAST_LIKENESSES: [f32; 6] = [0.5, 0.4, 0.3, 0.2, 0.1, 0.0];
const LEAST_LEADS: [f32; 5] = [0.3, 0.2, 0.1, 0.0, -1.0];
/// A task that a form breaks costs this many more than one that it mends is worth, since the gate of harm
/// withholds a checkpoint that loses a few of one kind, whatever it gains.
const LOSS_PENALTY: f64 = 2.0;
const CLEAR_LEAD_IN_TASKS: f64 = 3.0;
/// With more of its probes unscored, a trial shows nothing.
const MOST_UNSCORED_SHARE: f64 = 0.2;
/// Half of what the gate of harm allows, since it reads each kind apart.
const MOST_ANCHORS_LOST: f64 = 0.05;

/// What one probe earned.
pub(super) struct Played {
    pub reward: Option<f64>,
    pub is_anchor: bool,
    /// Whether it stands for a kind of request that the traffic lacks.
    pub is_absent: bool,
    pub nearest: Option<Nearest>,
    pub tokens: f64,
}

/// The same rollouts serve for every form of one placement and count: a probe that a form would leave alone
/// earns what it did with no examples.
pub(super) fn trials(
    placement: Placement,
    count: usize,
    without: &BTreeMap<TaskId, Played>,
    with: &BTreeMap<TaskId, Played>,
) -> Vec<FormTrial> {
    let pair = |(task, own)| Some((without.get(task).filter(|it| it.reward.is_some())?, own));
    let pairs: Vec<(&Played, &Played)> = with.iter().filter_map(pair).collect();
    let scored = pairs.iter().filter(|(_, own)| own.reward.is_some()).count();
    if (with.len() - scored) as f64 > MOST_UNSCORED_SHARE * with.len() as f64 {
        return Vec::new();
    }
    let (mut anchors, real): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(plain, _)| plain.is_anchor);
    // As in the gate, where a gain on the others cannot hide a loss on these.
    anchors.retain(|(plain, _)| plain.reward == Some(1.0));
    // The gate counts the cost on today's traffic, which has no absent kind to thin it.
    let seen = Vec::from_iter(real.iter().copied().filter(|(plain, _)| !plain.is_absent));
    // A rollout that goes unscored only with examples may be one that they broke.
    let reward = |it: &Played| it.reward.unwrap_or(0.0);
    let trial = |form: Form| {
        let is_served = |own: &Played| own.nearest.is_some_and(|nearest| form.serves(nearest));
        let sums = |pairs: &[(&Played, &Played)], figure: fn(&Played) -> f64| {
            let served = pairs.iter().map(|(plain, own)| figure(if is_served(own) { own } else { plain }));
            [pairs.iter().map(|(plain, _)| figure(plain)).sum::<f64>(), served.sum()]
        };
        let [before, after] = sums(&real, reward);
        let [plain_tokens, tokens] = sums(&seen, |it| it.tokens);
        let [passed, kept] = sums(&anchors, |it| f64::from(it.reward == Some(1.0)));
        let served = real.iter().filter(|(_, own)| is_served(own));
        let lost: f64 = served.map(|(plain, own)| (reward(plain) - reward(own)).max(0.0)).sum();
        FormTrial {
            form,
            gain: (after - before) / real.len().max(1) as f64,
            loss: lost / real.len().max(1) as f64,
            anchors_lost: (passed - kept) / passed.max(1.0),
            cost: tokens / plain_tokens.max(1.0),
            tasks: real.len(),
        }
    };
    let mut trials = Vec::new();
    for near_anchors in [false, true] {
        for least_lead in LEAST_LEADS {
            let form = |least_likeness| Form { placement, count, least_likeness, least_lead, near_anchors };
            trials.extend(LEAST_LIKENESSES.map(form).map(trial));
        }
    }
    trials
}

/// By its merit, unless the gates would block it for its cost or its harm. Of equals, the first.
pub(super) fn best(trials: &[FormTrial], max_cost: f64) -> Option<FormTrial> {
    let faults = |it: &FormTrial| (it.cost > max_cost, !keeps_anchors(it));
    trials.iter().min_by(|a, b| faults(a).cmp(&faults(b)).then(merit(b).total_cmp(&merit(a)))).copied()
}

/// Whether more probes are unlikely to make it the best.
pub(super) fn is_clearly_behind(trial: &FormTrial, leader: &FormTrial, max_cost: f64) -> bool {
    let in_tasks = |share: f64| (share * trial.tasks as f64).round();
    // One stray loss counts for three in the merit.
    let is_behind = in_tasks(merit(leader) - merit(trial)) >= CLEAR_LEAD_IN_TASKS
        && in_tasks(leader.gain - trial.gain) > 1.0;
    is_behind || trial.cost > max_cost && leader.cost <= max_cost
}

pub(super) fn keeps_anchors(trial: &FormTrial) -> bool {
    trial.anchors_lost <= MOST_ANCHORS_LOST
}

fn merit(trial: &FormTrial) -> f64 {
    trial.gain - LOSS_PENALTY * trial.loss
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Id;

    #[derive(Clone, Copy)]
    struct Probe {
        likeness: f32,
        lead: f32,
        rewards: [Option<f64>; 2],
        is_anchor: bool,
        is_near_an_anchor: bool,
        is_absent: bool,
    }

    fn helped(likeness: f32) -> Probe {
        Probe {
            likeness,
            lead: 1.0,
            rewards: [Some(0.0), Some(1.0)],
            is_anchor: false,
            is_near_an_anchor: false,
            is_absent: false,
        }
    }

    fn harmed(likeness: f32) -> Probe {
        Probe { rewards: [Some(1.0), Some(0.0)], ..helped(likeness) }
    }

    fn chosen(probes: &[Probe], max_cost: f64) -> Option<FormTrial> {
        let mut without = BTreeMap::new();
        let mut with = BTreeMap::new();
        for Probe { likeness, lead, rewards: [before, after], is_anchor, is_near_an_anchor, is_absent } in
            probes.iter().copied()
        {
            let task = TaskId::fresh();
            let nearest = Some(Nearest { likeness, lead, is_anchor: is_near_an_anchor });
            without.insert(
                task.clone(),
                Played { reward: before, is_anchor, is_absent, nearest: None, tokens: 1.0 },
            );
            with.insert(task, Played { reward: after, is_anchor, is_absent, nearest, tokens: 4.0 });
        }
        best(&trials(Placement::Turns, 3, &without, &with), max_cost)
    }

    fn tried(probes: &[Probe]) -> Option<(f32, f64)> {
        chosen(probes, 3.0).map(|it| (it.form.least_likeness, it.gain))
    }

    #[test]
    fn the_least_likeness_leaves_out_the_far_examples_that_do_harm() {
        assert_eq!(tried(&[helped(0.6), helped(0.31), harmed(0.22), harmed(0.05)]), Some((0.3, 0.5)));
        assert_eq!(tried(&[harmed(0.6), harmed(0.05)]), Some((0.5, -0.5)));
    }

    #[test]
    fn calls_of_no_clear_kind_are_left_alone_even_if_they_would_gain_a_little() {
        let unclear = |probe| Probe { lead: 0.15, ..probe };
        let probes = [helped(0.6), unclear(helped(0.6)), unclear(helped(0.6)), unclear(harmed(0.6))];
        let trial = chosen(&probes, 9.0).unwrap();
        assert_eq!((trial.form.least_lead, trial.gain, trial.loss), (0.3, 0.25, 0.0));
    }

    #[test]
    fn a_form_that_the_gate_would_block_for_its_cost_is_passed_over() {
        assert_eq!(tried(&[helped(0.6), helped(0.45), helped(0.22), helped(0.05)]), Some((0.4, 0.5)));
    }

    #[test]
    fn absent_kinds_that_get_no_examples_do_not_make_a_form_cheaper() {
        let absent = Probe { is_absent: true, ..harmed(0.05) };
        assert_eq!(chosen(&[helped(0.6), absent], 9.0).unwrap().cost, 4.0);
    }

    #[test]
    fn a_form_is_clearly_behind_from_three_tasks_on() {
        let mending = |count| {
            let tied = Probe { rewards: [Some(0.0); 2], ..helped(0.6) };
            chosen(&[vec![helped(0.6); count], vec![tied; 17 - count]].concat(), 9.0).unwrap()
        };
        assert_eq!(
            [5, 3, 2].map(|count| is_clearly_behind(&mending(count), &mending(5), 9.0)),
            [false, false, true]
        );
    }

    #[test]
    fn one_stray_loss_puts_no_form_clearly_behind() {
        let with = |last| chosen(&[helped(0.6), helped(0.6), last], 9.0).unwrap();
        let kept = Probe { rewards: [Some(1.0); 2], ..helped(0.6) };
        assert!(!is_clearly_behind(&with(harmed(0.6)), &with(kept), 9.0));
    }

    #[test]
    fn a_form_that_the_server_refuses_is_not_chosen() {
        assert_eq!(tried(&[helped(0.6), Probe { rewards: [Some(0.0), None], ..helped(0.6) }]), None);
    }

    #[test]
    fn calls_near_an_anchor_get_examples_only_if_the_anchors_lose_nothing_by_it() {
        let near = |probe| Probe { is_near_an_anchor: true, ..probe };
        let anchor = |probe| Probe { is_anchor: true, ..near(probe) };
        let with = |anchors: &[Probe]| {
            let trial = chosen(&[&[helped(0.6), near(helped(0.6))], anchors].concat(), 9.0).unwrap();
            (trial.form.near_anchors, trial.gain, trial.anchors_lost)
        };
        assert_eq!(with(&[anchor(helped(0.6))]), (true, 1.0, 0.0));
        assert_eq!(with(&[anchor(helped(0.6)), anchor(harmed(0.6))]), (false, 0.5, 0.0));
    }
}
