//! What a stage has yet to read: the changes since its cursor, and what it left for later.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::change_log;
use super::error::Result;
use super::record::{Record, State};
use super::state::Store;
use super::tables::{Cursor, table_of};
use crate::model::{Episode, Mined, digest};

/// A stage that leaves more than this for later reads everything the next time.
const MOST_PENDING: usize = 50_000;

/// One follower of the log of changes.
pub struct Reader {
    pub name: &'static str,
    /// Logged tables of the state, or the archive's table of episodes.
    pub tables: &'static [&'static str],
}

/// Until it is finished the cursor stays where it was, so work that is cut short is read again.
pub struct Backlog<'a> {
    store: &'a Store,
    /// As it will stand when all this is read.
    cursor: Cursor,
    has_read_the_archive: bool,
    /// None if everything must be read.
    subjects: Option<BTreeSet<String>>,
    idle_report: Option<Value>,
}

impl Store {
    /// `setup` is all else that the stage's work depends on. When it changes, everything is read again.
    pub fn backlog(&self, reader: &Reader, setup: &impl Serialize) -> Result<Backlog<'_>> {
        let mut cursor = Cursor { reader: reader.name.into(), setup: digest(setup), ..Cursor::default() };
        for table in reader.tables {
            if *table == Episode::TABLE {
                cursor.archive = Some(self.archive().position());
                continue;
            }
            assert!(table_of(table.as_bytes()).is_some_and(|it| it.is_logged), "{table} is not logged");
            let _paused = self.pause_log();
            cursor.positions.insert((*table).into(), change_log::end(&*self.state()?, table)?);
        }
        let mut last = self.get::<Cursor>(reader.name)?;
        // If this run is cut short and the old setup comes back, what it did meanwhile must be looked at again.
        if last.take_if(|last| last.setup != cursor.setup).is_some() {
            self.remove::<Cursor>(reader.name)?;
        }
        Ok(Backlog {
            store: self,
            has_read_the_archive: cursor.archive.is_some()
                && last.as_ref().is_none_or(|last| last.archive != cursor.archive),
            subjects: last.as_ref().map(|last| self.changed_between(last, &cursor)).transpose()?.flatten(),
            idle_report: last.and_then(|last| last.idle_report),
            cursor,
        })
    }

    /// Makes every stage read everything again.
    pub fn reset_cursors(&self) -> Result<()> {
        self.remove_if(|_: &Cursor| Ok(true)).map(drop)
    }

    fn changed_between(&self, from: &Cursor, to: &Cursor) -> Result<Option<BTreeSet<String>>> {
        let mut subjects = from.pending.clone();
        for (table, end) in &to.positions {
            let Some(start) = from.positions.get(table) else { return Ok(None) };
            let Some(changed) = change_log::read(&*self.state()?, table, *start..*end)? else {
                return Ok(None);
            };
            subjects.extend(changed);
        }
        if from.archive != to.archive {
            let Some(position) = &from.archive else { return Ok(None) };
            let Some(written) = self.archive().episodes_written_since(position)? else { return Ok(None) };
            subjects.extend(written);
        }
        Ok(Some(subjects))
    }
}

type Records<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

impl Backlog<'_> {
    pub fn is_empty(&self) -> bool {
        self.subjects.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// The table's records whose keys are among the subjects, and about how many they are.
    pub fn records<T: State + 'static>(&self) -> (usize, Records<'_, T>) {
        match &self.subjects {
            Some(keys) => {
                (keys.len(), Box::new(keys.iter().filter_map(|key| self.store.get(key).transpose())))
            }
            None => (self.store.count::<T>(), Box::new(self.store.all())),
        }
    }

    /// The same, from the archive.
    pub fn episodes(&self) -> (usize, Records<'_, Episode>) {
        let archive = self.store.archive();
        match &self.subjects {
            Some(ids) => (ids.len(), Box::new(ids.iter().filter_map(|id| archive.get(id).transpose()))),
            None => (archive.count::<Episode>(), Box::new(archive.all())),
        }
    }

    /// The mined episodes that are among the subjects.
    pub fn mined_newest_first(&self) -> Result<Records<'_, Mined>> {
        if self.subjects.is_none() {
            return Ok(Box::new(self.store.mined_newest_first()));
        }
        let places = self.records().1.map(|mined| mined.map(|it: Mined| (it.at, it.episode)));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        places.sort_unstable();
        Ok(Box::new(places.into_iter().rev().filter_map(|(_, id)| self.store.get(id).transpose())))
    }

    /// What `finish_with_report` was given, if nothing has changed since.
    pub fn idle_report<R: DeserializeOwned>(&self) -> Option<R> {
        R::deserialize(self.idle_report.as_ref().filter(|_| self.is_empty())?).ok()
    }

    /// For a stage whose own work has changed its setup.
    pub fn with_setup(mut self, setup: &impl Serialize) -> Self {
        self.cursor.setup = digest(setup);
        self
    }

    /// Moves the cursor. The `pending` subjects are in the next backlog too.
    pub fn finish(mut self, pending: impl IntoIterator<Item = impl ToString>) -> Result<()> {
        self.cursor.pending = pending.into_iter().map(|subject| subject.to_string()).collect();
        if self.cursor.pending.len() > MOST_PENDING {
            return self.store.remove::<Cursor>(&self.cursor.reader);
        }
        // The cursor must not outlast, in a crash, the calls that it has passed.
        if self.has_read_the_archive {
            self.store.archive().flush()?;
        }
        self.pass_own_changes()?;
        self.store.put(&self.cursor)
    }

    /// For a stage that has nothing left to do.
    pub fn finish_all(self) -> Result<()> {
        self.finish(Vec::<String>::new())
    }

    /// The same, with what a run is to report while nothing changes.
    pub fn finish_with_report(mut self, idle_report: &impl Serialize) -> Result<()> {
        self.cursor.idle_report = serde_json::to_value(idle_report).ok();
        self.finish_all()
    }

    fn pass_own_changes(&mut self) -> Result<()> {
        let Some(job) = self.store.author else { return Ok(()) };
        let authors = self.store.pause_log();
        for (table, position) in &mut self.cursor.positions {
            if authors.made_all_from(job, table, *position) {
                *position = change_log::end(&*self.store.state()?, table)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{EpisodeId, Id, Job, Label};
    use crate::store::Transaction;

    const READER: Reader = Reader { name: "test", tables: &[Label::TABLE, Episode::TABLE] };

    fn id(number: u32) -> EpisodeId {
        EpisodeId::of(&number)
    }

    fn label(store: &Store, number: u32) {
        store.put(&Label { episode: id(number), failed: true, at: chrono::Utc::now() }).unwrap();
    }

    fn record_episode(store: &Store, number: u32) {
        let episode =
            json!({"id": id(number), "agent": "desk", "user_keys": [], "calls": 1, "last_call": "call-1"});
        let episode: Episode = serde_json::from_value(episode).unwrap();
        let put = |transaction: &mut Transaction| {
            transaction.put(&episode);
            Ok(())
        };
        store.archive().write(put).unwrap();
    }

    /// Reads the backlog and finishes it.
    fn read(store: &Store, setup: &str) -> Option<BTreeSet<String>> {
        let backlog = store.backlog(&READER, &setup).unwrap();
        let subjects = backlog.subjects.clone();
        backlog.finish_all().unwrap();
        subjects
    }

    fn ids(numbers: impl IntoIterator<Item = u32>) -> Option<BTreeSet<String>> {
        Some(numbers.into_iter().map(|number| id(number).to_string()).collect())
    }

    #[test]
    fn a_reader_gets_just_what_changed_since_its_cursor_through_seals_and_scrubs() {
        let (store, _folder) = Store::temporary();
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(read(&store, ""), None);
        for _ in 0..40 {
            let mut changed = Vec::new();
            for _ in 0..random.usize(..12) {
                let number = random.u32(..30);
                match random.u8(..20) {
                    0 => store.scrub().unwrap(),
                    1 | 2 => store.archive().with_all_sealed(|_| Ok(())).unwrap(),
                    3..6 => {
                        changed.extend(store.get::<Label>(id(number)).unwrap().map(|_| number));
                        store.remove::<Label>(id(number)).unwrap();
                    }
                    6..13 => {
                        label(&store, number);
                        changed.push(number);
                    }
                    _ => {
                        record_episode(&store, number);
                        changed.push(number);
                    }
                }
            }
            assert_eq!(read(&store, ""), ids(changed));
        }
    }

    #[test]
    fn everything_is_read_after_a_new_setup_a_reset_or_more_changes_than_the_log_keeps() {
        let (store, _folder) = Store::temporary();
        read(&store, "first");
        assert_eq!([read(&store, "second"), read(&store, "second")], [None, ids([])]);
        drop(store.backlog(&READER, &"cut short").unwrap());
        assert_eq!(read(&store, "second"), None);
        store.reset_cursors().unwrap();
        assert_eq!(read(&store, "second"), None);
        (0..101).for_each(|number| label(&store, number));
        assert_eq!(read(&store, "second"), None);
        assert_eq!(store.state().unwrap().scan_prefix(change_log::PREFIX).count(), 100);
    }

    #[test]
    fn work_that_is_cut_short_or_left_pending_is_read_again() {
        let (store, _folder) = Store::temporary();
        read(&store, "");
        label(&store, 1);
        drop(store.backlog(&READER, &"").unwrap());
        let backlog = store.backlog(&READER, &"").unwrap();
        assert_eq!(backlog.subjects, ids([1]));
        backlog.finish([id(2)]).unwrap();
        assert_eq!([read(&store, ""), read(&store, "")], [ids([2]), ids([])]);
    }

    #[test]
    fn a_job_passes_its_own_changes_but_nobody_elses() {
        let (store, _folder) = Store::temporary();
        let own = store.written_by(Job::Mine);
        for (is_interrupted, expected) in [(false, ids([])), (true, ids([1, 2, 3]))] {
            let backlog = own.backlog(&READER, &"").unwrap();
            label(&own, 1);
            label(if is_interrupted { &store } else { &own }, 2);
            label(&own, 3);
            backlog.finish_all().unwrap();
            assert_eq!(read(&own, ""), expected);
        }
    }

    #[test]
    fn an_idle_report_stands_until_a_record_really_changes() {
        let (store, _folder) = Store::temporary();
        let report = || store.backlog(&READER, &"").unwrap().idle_report::<u8>();
        label(&store, 1);
        store.backlog(&READER, &"").unwrap().finish_with_report(&7).unwrap();
        store.put(&store.require::<Label>(id(1)).unwrap()).unwrap();
        assert_eq!(report(), Some(7));
        label(&store, 2);
        assert_eq!(report(), None);
    }
}
