//! A write to the state, with the entries that it makes in the log of changes and in the indexes.

use bytes::Bytes;

use super::change_log::Appender;
use super::error::Result;
use super::tables::{Table, table_of};

pub(super) struct Write {
    key: Bytes,
    /// None removes the key.
    value: Option<Bytes>,
}

impl Write {
    pub fn put(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    pub fn remove(key: impl Into<Bytes>) -> Self {
        Self { key: key.into(), value: None }
    }

    pub fn is_logged(&self) -> bool {
        self.logged_table().is_some()
    }

    fn logged_table(&self) -> Option<&'static Table> {
        table_of(&self.key).filter(|table| table.is_logged)
    }
}

/// Several writes happen together or not at all. There must be a `log` if any of them is logged.
pub(super) fn apply(state: &sled::Db, writes: Vec<Write>, mut log: Option<Appender>) -> Result<()> {
    let is_batch = writes.len() > 1;
    let mut steps = Vec::new();
    for write in writes {
        match write.logged_table().zip(log.as_mut()) {
            Some((table, log)) => steps.extend(steps_of(state, log, table, write)?),
            None => steps.push(write),
        }
    }
    if is_batch {
        let mut batch = sled::Batch::default();
        for Write { key, value } in steps {
            match value {
                Some(value) => batch.insert(&key[..], &value[..]),
                None => batch.remove(&key[..]),
            }
        }
        return Ok(state.apply_batch(batch)?);
    }
    // A batch costs sled a write to the disk, so one record does without.
    for Write { key, value } in steps {
        match value {
            Some(value) => state.insert(&key[..], &value[..])?,
            None => state.remove(&key[..])?,
        };
    }
    Ok(())
}

/// In this order, a crash between two steps can leave an entry too many, but never one too few. A write that
/// changes nothing takes no step, so that it gives no job work.
fn steps_of(state: &sled::Db, log: &mut Appender, table: &Table, write: Write) -> Result<Vec<Write>> {
    let old = state.get(&write.key)?;
    if old.as_deref() == write.value.as_deref() {
        return Ok(Vec::new());
    }
    let index_keys =
        |value: Option<&[u8]>| value.map_or(Ok(Vec::new()), |it| table.index_keys(&write.key, it));
    let new_keys = index_keys(write.value.as_deref())?;
    // A damaged record must still be removable.
    let mut old_keys = index_keys(old.as_deref()).unwrap_or_default();
    old_keys.retain(|key| !new_keys.contains(key));

    let entry = log.append(table.name, &write.key)?;
    let mut steps = vec![Write::put(entry.key, entry.value)];
    steps.extend(entry.expired_key.map(Write::remove));
    steps.extend(new_keys.into_iter().map(|key| Write::put(key, Bytes::new())));
    steps.push(write);
    steps.extend(old_keys.into_iter().map(Write::remove));
    Ok(steps)
}
