//! Train or held-out. A key's side is stored before its first use, and no later config changes it.

use crate::config::{self, SplitBy};
use crate::model::{Episode, EpisodeId, Side, Split, stable_fraction};
use crate::store::{Result, Store};

pub fn side_of(store: &Store, settings: &config::Split, episode: &Episode) -> Result<Side> {
    let split_key = match (episode.user_keys.first(), &episode.external_id) {
        (Some(user), _) if settings.by == SplitBy::User => user.to_string(),
        // A log can hold one conversation twice, the second time with more turns.
        (_, Some(name)) if episode.log_line.is_some() => {
            EpisodeId::labelled(&episode.agent, name).to_string()
        }
        _ => episode.root().to_string(),
    };
    stored_side(store, settings, split_key)
}

pub fn stored_side(store: &Store, settings: &config::Split, split_key: String) -> Result<Side> {
    if let Some(side) = store.get(&split_key)? {
        return Ok(side);
    }
    // A user who was forgotten and has come back keeps their side, since a checkpoint may have learnt from them.
    let earlier = store.sealed(&split_key)?.map(|sealed| store.get::<Side>(sealed)).transpose()?.flatten();
    let held_out = earlier
        .map_or(stable_fraction(&split_key) < settings.held_out.get(), |it| it.split == Split::HeldOut);
    let side = Side { split_key, split: if held_out { Split::HeldOut } else { Split::Train } };
    store.put(&side)?;
    Ok(side)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CallId, Id, UserKey};

    #[test]
    fn a_user_keeps_their_side_when_the_share_changes() {
        let (store, _folder) = Store::temporary();
        let sides = |share: f64| -> Vec<Split> {
            let settings = config::Split { held_out: share.try_into().unwrap(), ..Default::default() };
            let episode = |user: u32| Episode {
                id: EpisodeId::fresh(),
                external_id: None,
                user: None,
                user_keys: vec![UserKey::of(&user)],
                calls: 1,
                last_call_at: None,
                agent: "agent".into(),
                parent: None,
                last_call: CallId::fresh(),
                log_line: None,
            };
            (0..1000).map(|user| side_of(&store, &settings, &episode(user)).unwrap().split).collect()
        };
        let first = sides(0.3);
        assert!((260..340).contains(&first.iter().filter(|split| **split == Split::HeldOut).count()));
        assert_eq!(sides(0.9), first);
    }
}
