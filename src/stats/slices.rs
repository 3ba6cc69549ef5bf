//! Sums up an evaluation, slice by slice.

use std::collections::{BTreeMap, BTreeSet};

use super::{by_source, known_mean, mean_difference, share};
use crate::model::{SliceEvaluation, TaskEvaluation};

/// All the tasks together, then each slice.
pub fn by_slice(tasks: &[TaskEvaluation], policies: usize) -> Vec<SliceEvaluation> {
    let mut slices = BTreeMap::from([(None, Vec::from_iter(tasks))]);
    tasks.iter().for_each(|task| slices.entry(Some(task.slice.clone())).or_default().push(task));
    slices.into_iter().map(|(slice, tasks)| sum_up(slice, &tasks, policies)).collect()
}

fn sum_up(slice: Option<String>, tasks: &[&TaskEvaluation], policies: usize) -> SliceEvaluation {
    let means = |value: &dyn Fn(&TaskEvaluation) -> Option<f64>| {
        by_source(tasks.iter().map(|task| (task.source.as_str(), value(task))))
    };
    let reward = |policy: usize| {
        let means = means(&|task| known_mean(&task.rewards[policy]));
        share(means.iter().sum(), means.len() as f64)
    };
    let unscored = |policy: usize| {
        let rewards = || tasks.iter().flat_map(|task| &task.rewards[policy]);
        rewards().filter(|reward| reward.is_none()).count() as f64 / rewards().count().max(1) as f64
    };
    SliceEvaluation {
        slice,
        tasks: tasks.len(),
        sources: tasks.iter().map(|task| &task.source).collect::<BTreeSet<_>>().len(),
        rewards: (0..policies).map(reward).collect(),
        unscored: (0..policies).map(unscored).collect(),
        gain: mean_difference(&means(&|task| {
            Some(known_mean(task.rewards.get(1)?)? - known_mean(&task.rewards[0])?)
        })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, TaskId};

    fn task(source: &str, slice: &str, rewards: [[Option<f64>; 2]; 2]) -> TaskEvaluation {
        let source = source.into();
        let slice = slice.into();
        let rewards = rewards.map(Vec::from).into();
        TaskEvaluation { task: TaskId::fresh(), source, slice, rewards, rollouts: Vec::new() }
    }

    #[test]
    fn a_source_counts_once_and_an_unscored_rollout_is_no_failure() {
        let pass = Some(1.0);
        let fail = Some(0.0);
        let mut tasks: Vec<_> = (0..9).map(|_| task("ann", "a", [[fail, fail], [pass, None]])).collect();
        tasks.push(task("bo", "b", [[pass, pass], [None, None]]));
        let [all, a, b] = &by_slice(&tasks, 2)[..] else { panic!() };
        assert_eq!((all.tasks, all.sources, &all.unscored[..]), (10, 2, &[0.0, 0.55][..]));
        assert_eq!(all.rewards, [share(1.0, 2.0), share(1.0, 1.0)]);
        assert_eq!([all.gain, a.gain, b.gain], [mean_difference(&[1.0]), mean_difference(&[1.0]), None]);
    }
}
