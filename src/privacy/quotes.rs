//! Finds the words of erased episodes in what was made from other sources.

use std::collections::BTreeSet;

use crate::model::*;
use crate::store::{Result, Store};

/// How many episodes are read, to tell which words are common.
const MOST_COMPARED: usize = 200;

/// The ids of all that a plugin was working on when it looked up one of these.
pub(super) fn made_after_reading(store: &Store, erased: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for look_ups in store.all::<LookUps>() {
        let LookUps { about, read } = look_ups?;
        let is_a_source =
            |id: &String| ["episode-", "document-", "commit-", "mode-"].iter().any(|it| id.starts_with(it));
        if !read.is_disjoint(erased) {
            ids.extend(about.into_iter().filter(is_a_source));
        }
    }
    Ok(ids)
}

/// Removes what plugins made of these episodes, so that the next runs make it again. People's words stay.
pub(super) fn unlearn(store: &Store, episodes: &BTreeSet<String>) -> Result<()> {
    store.remove_if(|world: &World| Ok(world.fitted_on.iter().any(|it| episodes.contains(it.as_ref()))))?;
    for episode in episodes {
        store.remove::<Audited>(episode)?;
        store.remove::<Grouped>(episode)?;
        store.remove::<Judged>(episode)?;
        if let Some(mined) = store.get::<Mined>(episode)? {
            store.put(&Mined {
                miners: Vec::new(),
                findings: Vec::new(),
                panel: None,
                doubt: None,
                ..mined
            })?;
        }
    }
    Ok(())
}

/// What a world may have taken from the erased episodes.
pub(super) enum Words {
    These(BTreeSet<String>),
    /// Retention has removed an episode, so its words are not known.
    Any,
}

impl Words {
    /// None if no world can have been fitted on them, since none was on the training side.
    pub fn in_worlds(
        store: &Store,
        subjects: &BTreeSet<String>,
        episodes: &BTreeSet<EpisodeId>,
    ) -> Result<Option<Self>> {
        let mut words = None;
        for id in episodes {
            let Some(episode) = store.archive().get::<Episode>(id)? else {
                let tasks = store.get::<Synthesized>(id)?.into_iter().flat_map(|it| it.tasks);
                let task = tasks.take(1).map(|id| store.require::<Task>(id)).next().transpose()?;
                if task.is_some_and(|task| task.side.split == Split::HeldOut) {
                    continue;
                }
                return Ok(Some(Self::Any));
            };
            if let Some(mined) = store.get::<Mined>(id)?.filter(|mined| mined.side.split == Split::Train) {
                let words: &mut BTreeSet<_> = words.get_or_insert_default();
                for last_call in [&mined.last_call, &episode.last_call] {
                    let transcript = store.archive().transcript(id, last_call)?;
                    words.extend(transcript.iter().flat_map(|it| &it.messages).flat_map(words_of_message));
                }
            }
        }
        for subject in subjects.iter().filter(|it| episodes.is_empty() && it.starts_with("user-")) {
            if store.get::<Side>(subject)?.is_some_and(|side| side.split == Split::Train) {
                return Ok(Some(Self::Any));
            }
        }
        let Some(mut words) = words else { return Ok(None) };
        // What other users' episodes say too is nothing of theirs.
        for mined in store.all::<Mined>().take(MOST_COMPARED) {
            let mined = Some(mined?).filter(|mined| !episodes.contains(&mined.episode));
            let transcript = mined.map(|mined| store.transcript_of(&mined)).transpose()?.flatten();
            for word in transcript.iter().flat_map(|it| &it.messages).flat_map(words_of_message) {
                words.remove(&word);
            }
        }
        Ok(Some(Self::These(words)))
    }

    /// Removes each rollout in a world that holds one of the words, and all else that may quote a world.
    pub fn remove_worlds_answers(&self, store: &Store) -> Result<()> {
        store.remove_if(|rollout: &Rollout| Ok(rollout.quotes_worlds() && self.are_in(store, rollout)?))?;
        store.remove_if(|hack: &Hack| {
            Ok(hack.kind == LEARNT && !hack.messages.iter().all(Message::is_assistant))
        })?;
        store.remove_if(|calibration: &Calibration| Ok(calibration.obstacle.is_some())).map(drop)
    }

    /// A word that the rollout's own task has is that task's, whoever else used it.
    fn are_in(&self, store: &Store, rollout: &Rollout) -> Result<bool> {
        let (Self::These(words), Some(task)) = (self, store.get::<Task>(&rollout.task)?) else {
            return Ok(true);
        };
        let own = task.opening.iter().chain(&task.planted).chain(&task.reference);
        let mut own: BTreeSet<_> = own.flat_map(words_of_message).collect();
        own.extend(words_of(&serde_json::json!([task.tools, task.user]).to_string()));
        let messages = rollout.transcript.iter();
        let states = rollout.world_states.values().chain(&rollout.state);
        let reason = match &rollout.ending {
            Some(RolloutEnding::LeftTheWorld { reason }) => Some(reason),
            _ => None,
        };
        let mut held =
            messages.flat_map(words_of_message).chain(states.chain(reason).flat_map(|it| words_of(it)));
        Ok(held.any(|word| words.contains(&word) && !own.contains(&word)))
    }
}

fn words_of_message(message: &Message) -> Vec<String> {
    let arguments = message.tool_calls.iter().map(|call| call.function.arguments.as_str());
    arguments.chain([message.text().as_str()]).flat_map(words_of).collect()
}

fn words_of(text: &str) -> Vec<String> {
    words(text).split_whitespace().map(Into::into).collect()
}
