//! Finds ids by a part of them.

use super::codec::table_after;
use super::error::Result;
use super::record::Record;
use super::state::Store;
use crate::model::{Call, Episode};

/// The ids in each of these tables start with its name, and end their keys.
const KINDS_IN_THE_STATE: [&str; 11] = [
    "batch",
    "checkpoint",
    "hack",
    "mode",
    "release",
    "rollout",
    "rubric",
    "run",
    "task",
    "version",
    "world",
];

impl Store {
    /// At most `most` ids that have these digits anywhere after their kind. With no `kind`, of any.
    pub fn ids_containing(&self, kind: Option<&str>, digits: &str, most: usize) -> Result<Vec<String>> {
        let is_wanted = |table: &str| kind.is_none_or(|kind| kind == table);
        let state = self.state()?;
        let layers = self.archive().layers();
        let in_state = KINDS_IN_THE_STATE
            .into_iter()
            .filter(|table| is_wanted(table))
            .flat_map(|table| state.scan_prefix(format!("{table}/")).keys())
            .map(|key| Ok(id_in(&key?)));
        let in_archive =
            [(Episode::TABLE, table_after::<Episode>("")), (Call::TABLE, table_after::<Call>(""))]
                .into_iter()
                .filter(|(table, _)| is_wanted(table))
                .flat_map(|(_, keys)| layers.range(keys))
                .map(|entry| entry.map(|(key, _)| id_in(&key)));
        let lacks_them = |id: &String| !id.split_once('-').is_some_and(|(_, own)| own.contains(digits));
        in_state.chain(in_archive).filter(|id| !id.as_ref().is_ok_and(lacks_them)).take(most).collect()
    }
}

fn id_in(key: &[u8]) -> String {
    String::from_utf8_lossy(key).rsplit('/').next().unwrap_or_default().into()
}
