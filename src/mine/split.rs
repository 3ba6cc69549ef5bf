//! Train or held-out. A key's side is stored before its first use, and no later config changes it.

use crate::config::{self, SplitBy};
use crate::model::{Episode, EpisodeId, Side, Split, stable_fraction};
use crate::store::{Result, Store};

/// Past this many sources, the lot alone leaves neither side short.
const FEW_SOURCES: usize = 50;
/// How much of its share a side is sure to have, among so few.
const SURE_PART: f64 = 2.0 / 3.0;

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
    let split = match earlier {
        Some(side) => side.split,
        None => starved_side(store, settings)?.unwrap_or_else(|| drawn_side(settings, &split_key)),
    };
    let side = Side { split_key, split };
    store.put(&side)?;
    Ok(side)
}

fn drawn_side(settings: &config::Split, split_key: &str) -> Split {
    if stable_fraction(&split_key) < settings.held_out.get() { Split::HeldOut } else { Split::Train }
}

/// The side that the lot has left well short of its share, if any. A small team could else have no gate, or
/// nothing to train on.
fn starved_side(store: &Store, settings: &config::Split) -> Result<Option<Split>> {
    let sides = store.all().take(FEW_SOURCES).collect::<Result<Vec<Side>>>()?;
    let is_starved = |(split, share): &(Split, f64)| {
        let due = (SURE_PART * share * (sides.len() + 1) as f64 + 0.25).floor();
        sides.len() < FEW_SOURCES && (sides.iter().filter(|side| side.split == *split).count() as f64) < due
    };
    let held_out = settings.held_out.get();
    let shares = [(Split::Train, 1.0 - held_out), (Split::HeldOut, held_out)];
    Ok(shares.into_iter().find(is_starved).map(|(split, _)| split))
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

    #[test]
    fn a_small_team_has_users_on_both_sides() {
        let (store, _folder) = Store::temporary();
        for team in 0..100 {
            store.remove_if(|_: &Side| Ok(true)).unwrap();
            let side =
                |user| stored_side(&store, &config::Split::default(), format!("{team} {user}")).unwrap();
            let sides = Vec::from_iter((0..20).map(|user| side(user).split));
            let held_out = |users: usize| sides[..users].iter().filter(|it| **it == Split::HeldOut).count();
            assert!((1..=2).contains(&held_out(4)) && (4..=11).contains(&held_out(20)), "{sides:?}");
        }
    }
}
