//! For each logged table, a numbered list of the records that changed.
//!
//! An entry is `change/TABLE/NUMBER`. It holds the first part of the record's key, which is an id and never a
//! user's words.

use std::collections::BTreeMap;
use std::ops::Range;

use super::error::Result;
use crate::model::Job;

pub(super) const PREFIX: &str = "change/";
/// For each table. A reader that is further behind reads the whole table.
const KEPT_ENTRIES: u64 = if cfg!(test) { 100 } else { 50_000 };

/// By table, who made the latest entries of this process, and the number from which nobody else has made any.
#[derive(Default)]
pub(super) struct LatestAuthors(BTreeMap<&'static str, (Option<Job>, u64)>);

impl LatestAuthors {
    pub fn made_all_from(&self, job: Job, table: &str, number: u64) -> bool {
        self.0.get(table).is_some_and(|(author, first)| *author == Some(job) && *first <= number)
    }

    fn note(&mut self, table: &'static str, author: Option<Job>, number: u64) {
        if self.0.get(table).is_none_or(|(latest, _)| *latest != author) {
            self.0.insert(table, (author, number));
        }
    }
}

pub(super) struct NewEntry {
    pub key: String,
    pub value: String,
    /// Of the entry that makes room for it.
    pub expired_key: Option<String>,
}

/// Numbers the entries of one write.
pub(super) struct Appender<'a> {
    state: &'a sled::Db,
    author: Option<Job>,
    authors: &'a mut LatestAuthors,
    ends: BTreeMap<&'static str, u64>,
}

impl<'a> Appender<'a> {
    pub fn new(state: &'a sled::Db, author: Option<Job>, authors: &'a mut LatestAuthors) -> Self {
        Self { state, author, authors, ends: BTreeMap::new() }
    }

    /// `record_key` starts with the table's name.
    pub fn append(&mut self, table: &'static str, record_key: &[u8]) -> Result<NewEntry> {
        let number = self.ends.get(table).map_or_else(|| end(self.state, table), |end| Ok(*end))?;
        self.ends.insert(table, number + 1);
        self.authors.note(table, self.author, number);
        let record_key = String::from_utf8_lossy(record_key);
        let subject = record_key.split('/').nth(1).unwrap_or_default();
        Ok(NewEntry {
            key: key(table, number),
            value: subject.into(),
            expired_key: number.checked_sub(KEPT_ENTRIES).map(|oldest| key(table, oldest)),
        })
    }
}

/// The number that the table's next entry will have.
pub(super) fn end(state: &sled::Db, table: &str) -> Result<u64> {
    let Some((last, _)) = state.get_lt(key(table, u64::MAX))? else { return Ok(0) };
    let number = str::from_utf8(&last).ok().and_then(|it| it.strip_prefix(&format!("{PREFIX}{table}/")));
    Ok(number.and_then(|it| it.parse::<u64>().ok()).map_or(0, |last| last + 1))
}

/// The subjects of these entries. None if the log no longer has them all.
pub(super) fn read(state: &sled::Db, table: &str, numbers: Range<u64>) -> Result<Option<Vec<String>>> {
    let Some(count) = numbers.end.checked_sub(numbers.start).filter(|count| *count <= KEPT_ENTRIES) else {
        return Ok(None);
    };
    let mut subjects = Vec::new();
    for value in state.range(key(table, numbers.start)..key(table, numbers.end)).values() {
        subjects.push(String::from_utf8_lossy(&value?).into_owned());
    }
    Ok((subjects.len() as u64 == count).then_some(subjects))
}

fn key(table: &str, number: u64) -> String {
    format!("{PREFIX}{table}/{number:020}")
}

/// All of the state, but of the log only each table's last entry.
pub(super) fn without_history<'a>(
    state: &sled::Db,
    tables: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>> + Send + 'static {
    let last =
        Vec::from_iter(tables.filter_map(|table| state.scan_prefix(format!("{PREFIX}{table}/")).next_back()));
    // '0' is the character after '/'.
    state.range(..PREFIX).chain(last).chain(state.range(PREFIX.replace('/', "0")..))
}
