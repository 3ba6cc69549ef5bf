//! Brings a backup into a store that may be in use.

use std::collections::BTreeSet;

use super::forget::forget;
use crate::config::Privacy;
use crate::model::Erasure;
use crate::record::Recorder;
use crate::release::LiveRouting;
use crate::store::{self, Backup, Restored, Store};

/// No job may run meanwhile.
pub fn restore(
    store: &Store,
    routing: &LiveRouting,
    recorder: &Recorder,
    backup: Backup,
) -> anyhow::Result<Restored> {
    let its_routing = LiveRouting::open(backup.folder.clone()).routes();
    let restored = store.restore(without_what_was_erased_since(store, backup)?)?;
    recorder.reload();
    routing.adopt(store, its_routing)?;
    Ok(restored)
}

/// The erasing is done in a store of its own, since an erased user or label may have come back since.
fn without_what_was_erased_since(store: &Store, backup: Backup) -> store::Result<Backup> {
    let mut subjects = BTreeSet::new();
    for erasure in store.all::<Erasure>() {
        subjects.extend(
            Some(erasure?).filter(|erasure| erasure.at >= backup.made_at()).map(|erasure| erasure.subject),
        );
    }
    if subjects.is_empty() {
        return Ok(backup);
    }
    let (_guard, folder) = store.scratch_folder()?;
    let copy = Store::open(&folder)?;
    copy.restore(backup)?;
    let sealed = subjects.clone();
    for user in copy.user_keys()? {
        if store.sealed(user.as_ref())?.is_some_and(|it| sealed.contains(&it)) {
            subjects.insert(user.to_string());
        }
    }
    forget(&copy, &Recorder::new(copy.clone(), &Privacy::default()), &subjects)?;
    store.unpack(copy.back_up()?)
}
