//! What is kept of those who were forgotten.
//!
//! A user's key is a plain digest of their name, so anyone could test a guess against it. What must outlast
//! them is therefore kept under a keyed digest.

use std::collections::BTreeSet;

use hmac::{Hmac, KeyInit, Mac};

use super::error::Result;
use super::record::Record;
use super::state::Store;
use super::tables::Secret;
use crate::model::{Episode, EpisodeId, Erasure, HeldOutUse, Mined, Side, UserKey};

const KEY_NAME: &str = "erased-users";
const USER_PREFIX: &str = "user-";

/// Whose a mined episode is.
#[derive(serde::Deserialize)]
pub struct MinedOwners {
    pub episode: EpisodeId,
    pub user_keys: Vec<UserKey>,
}

impl Store {
    /// The note that an episode, a call or a user was erased.
    pub fn erasure(&self, subject: &str) -> Result<Option<Erasure>> {
        match self.get(subject)? {
            None => self.sealed(subject)?.map_or(Ok(None), |sealed| self.get(sealed)),
            found => Ok(found),
        }
    }

    /// What stands for a user's key once they are forgotten. None for any other id, or if nobody has been.
    pub fn sealed(&self, user: &str) -> Result<Option<String>> {
        if !user.starts_with(USER_PREFIX) {
            return Ok(None);
        }
        Ok(self.get::<Secret>(KEY_NAME)?.map(|secret| seal(&secret.value, user)))
    }

    /// Takes the keys of erased users out of the state. One who has come back since is left as they are. Of the
    /// `just_erased`, only a call that came meanwhile can be left.
    pub fn seal_erased_users(&self, just_erased: &BTreeSet<String>) -> Result<()> {
        let erasures = self.with_prefix(USER_PREFIX).collect::<Result<Vec<Erasure>>>()?;
        if erasures.is_empty() {
            return Ok(());
        }
        let secret = self.secret(KEY_NAME)?;
        let are_all_new = erasures.iter().all(|it| just_erased.contains(&it.subject));
        let present = if are_all_new { self.user_keys_in_archive()? } else { self.user_keys()? };
        let mut gone = BTreeSet::from_iter(erasures.iter().map(|it| it.subject.as_str()));
        gone.retain(|user| !present.contains(*user));
        for used in self.all::<HeldOutUse>() {
            let used = used?;
            if gone.contains(used.split_key.as_str()) {
                self.put(&HeldOutUse { split_key: seal(&secret, &used.split_key), ..used.clone() })?;
                self.remove::<HeldOutUse>(used.key())?;
            }
        }
        for Erasure { subject, at } in &erasures {
            if let Some(side) = self.get::<Side>(subject)?.filter(|_| gone.contains(subject.as_str())) {
                self.put(&Side { split_key: seal(&secret, subject), ..side })?;
                self.remove::<Side>(subject)?;
            }
            self.put(&Erasure { subject: seal(&secret, subject), at: *at })?;
            self.remove::<Erasure>(subject)?;
        }
        Ok(())
    }

    /// Of everyone who has an episode, or something made from one.
    pub fn user_keys(&self) -> Result<BTreeSet<UserKey>> {
        let mut keys = self.user_keys_in_archive()?;
        self.parts_of::<Mined, MinedOwners>().try_for_each(|it| it.map(|it| keys.extend(it.user_keys)))?;
        keys.extend(self.task_heads()?.0.into_iter().flat_map(|it| it.user_keys));
        Ok(keys)
    }

    fn user_keys_in_archive(&self) -> Result<BTreeSet<UserKey>> {
        let mut keys = BTreeSet::new();
        self.archive().all().try_for_each(|it| it.map(|it: Episode| keys.extend(it.user_keys)))?;
        Ok(keys)
    }
}

fn seal(secret: &str, user: &str) -> String {
    let key =
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    format!("erased-{}", hex::encode(&key.chain_update(user).finalize().into_bytes()[..16]))
}
