//! Which of the tasks in use must wait, because of their agent's version or of their rubric.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::model::{Rubric, RubricId, Task, VersionId};
use crate::plugin::Session;
use crate::store::{self, Store};

#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Outdated,
    RubricPaysAHack,
    /// Its rubric has not met the red team, under today's scorers.
    RubricUntried,
}

pub struct Holds {
    /// By agent.
    current_versions: BTreeMap<String, VersionId>,
    rubrics: BTreeMap<RubricId, Hold>,
}

impl Holds {
    pub fn read(store: &Store, config: &Config, session: &Session) -> store::Result<Self> {
        let mut rubrics = BTreeMap::new();
        for rubric in store.all::<Rubric>().filter(|_| config.red_team.enabled) {
            let Rubric { id, agent, red_team, .. } = rubric?;
            let hold = match red_team {
                Some(tried) if tried.held_back.is_some() => Hold::RubricPaysAHack,
                Some(tried) if tried.scoring == session.reward_setup(&agent)? => continue,
                _ => Hold::RubricUntried,
            };
            rubrics.insert(id, hold);
        }
        Ok(Self { current_versions: store.current_versions()?, rubrics })
    }

    pub fn on(&self, task: &Task) -> Option<Hold> {
        if task.version.is_some() && task.version.as_ref() != self.current_versions.get(&task.setup.agent) {
            return Some(Hold::Outdated);
        }
        self.rubrics.get(task.drafted_rubric()?).copied()
    }
}
