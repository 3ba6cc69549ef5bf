//! Which of the tasks in use must wait, because of their agent's version or of their rubric.

use std::collections::BTreeMap;

use super::Learner;
use crate::model::{Rubric, Task};
use crate::store;

#[derive(Clone, Copy, PartialEq)]
pub enum Withheld {
    Outdated,
    HeldBack,
    /// Its rubric has not met the red team, under today's scorers.
    Untried,
}

pub(super) const WITHHELD: &str = "tasks wait for `synthesize` or for a redraft: their agent has changed, or the red team has not cleared their rubric";

impl Learner<'_> {
    pub fn screen(self) -> store::Result<impl Fn(&Task) -> Option<Withheld>> {
        let (current, mut rubrics) = (self.store.current_versions()?, BTreeMap::new());
        for rubric in self.store.all::<Rubric>().filter(|_| self.config.red_team.enabled) {
            let Rubric { id, agent, red_team, .. } = rubric?;
            let withheld = match red_team {
                Some(tried) if tried.held_back.is_some() => Withheld::HeldBack,
                Some(tried) if tried.scoring == self.scoring(&agent)? => continue,
                _ => Withheld::Untried,
            };
            rubrics.insert(id, withheld);
        }
        Ok(move |task: &Task| {
            match task.version.is_some() && task.version.as_ref() != current.get(&task.setup.agent) {
                true => Some(Withheld::Outdated),
                false => rubrics.get(task.drafted_rubric()?).copied(),
            }
        })
    }
}
