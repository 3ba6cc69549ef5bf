//! A run's journal is one file of zstd-compressed JSON Lines. Each line has `about`, a list of ids.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Result, StoreError};
use super::folder;
use super::state::Store;
use crate::model::{RunId, Time};

const RUN_LIMIT_BYTES: u64 = 512 << 20;
const TOTAL_LIMIT_BYTES: u64 = 2 << 30;
/// Journals may take one part in so many of the size limit, and one run's half of that.
const PARTS: u64 = 4;
const LEVEL: i32 = 1;

/// The file is made with the first line. After a failure to write, the rest is left out.
pub struct JournalWriter {
    path: PathBuf,
    limit: u64,
    file: Option<zstd::Encoder<'static, File>>,
    fault: Option<io::Error>,
}

impl JournalWriter {
    pub fn append(&mut self, line: &impl Serialize) {
        if self.fault.is_none() {
            self.fault = self.write(line).err();
        }
    }

    fn write(&mut self, line: &impl Serialize) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                fs::create_dir_all(self.path.with_file_name(""))?;
                none.insert(zstd::Encoder::new(File::create(&self.path)?, LEVEL)?)
            }
        };
        if file.get_mut().stream_position()? > self.limit {
            return Err(io::Error::other(format!(
                "it is over {} KiB, its share of retention.max_size_mib",
                self.limit >> 10
            )));
        }
        let mut line = serde_json::to_vec(line)?;
        line.push(b'\n');
        file.write_all(&line)
    }

    /// Gives why the journal is incomplete, if it is.
    pub fn finish(&mut self) -> io::Result<()> {
        let finished = self.file.take().map(zstd::Encoder::finish).transpose();
        self.fault.take().map_or(finished.map(drop), Err)
    }
}

impl Store {
    /// `max_size` is that of retention, in bytes.
    pub fn start_journal(&self, run: &RunId, max_size: u64) -> JournalWriter {
        let limit = RUN_LIMIT_BYTES.min(max_size / PARTS / 2);
        JournalWriter { path: self.journal_path(run), limit, file: None, fault: None }
    }

    /// None if the run called no plugin, or if its journal has expired.
    pub fn journal(&self, run: &RunId) -> Result<Option<impl Iterator<Item = Result<Vec<u8>>> + use<>>> {
        let path = self.journal_path(run);
        let damaged = {
            let what = path.display().to_string();
            move |source| StoreError::Damaged { what: what.clone(), source }
        };
        let lines = lines(&path).map(Some).or_else(folder::ignore_missing)?;
        Ok(lines.map(|lines| lines.map(move |line| line.map_err(&damaged))))
    }

    /// Rewrites each journal without the lines that are about any of these ids.
    pub fn erase_from_journals(&self, ids: &BTreeSet<String>) -> Result<()> {
        #[derive(Deserialize)]
        struct Line {
            about: Vec<String>,
        }
        // What cannot be read cannot be shown to be free of them.
        let stays = |line: &io::Result<Vec<u8>>| {
            let line = line.as_ref().ok().and_then(|line| serde_json::from_slice::<Line>(line).ok());
            line.is_some_and(|line| !line.about.iter().any(|id| ids.contains(id)))
        };
        for path in folder::entries(&self.folder().journals())? {
            if lines(&path)?.all(|line| stays(&line)) {
                continue;
            }
            let written_at = fs::metadata(&path)?.modified()?;
            self.folder().replace_with(&path, |file| {
                let mut kept = zstd::Encoder::new(file, LEVEL)?;
                lines(&path)?.filter(stays).try_for_each(|line| kept.write_all(&line?))?;
                kept.finish()?.set_modified(written_at)
            })?;
        }
        Ok(())
    }

    /// Removes those that were written before then, and the oldest of those past their share of `max_size`.
    pub fn expire_journals(&self, before: Time, max_size: u64) -> Result<()> {
        let mut paths = folder::entries(&self.folder().journals())?;
        paths.sort();
        let mut total = 0;
        for path in paths.into_iter().rev() {
            let metadata = fs::metadata(&path)?;
            total += metadata.len();
            if total > TOTAL_LIMIT_BYTES.min(max_size / PARTS)
                || metadata.modified()? < std::time::SystemTime::from(before)
            {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Up to their share of `max_size`, since the rest is theirs to give up, and not the calls'.
    pub fn journal_bytes(&self, max_size: u64) -> Result<u64> {
        let paths = folder::entries(&self.folder().journals())?;
        Ok(paths
            .iter()
            .filter_map(|path| fs::metadata(path).ok())
            .map(|it| it.len())
            .sum::<u64>()
            .min(max_size / PARTS))
    }

    fn journal_path(&self, run: &RunId) -> PathBuf {
        self.folder().journals().join(format!("{run}.jsonl.zst"))
    }
}

/// Each with its newline. An error, as at the end of a journal that a crash cut short, is the last item.
fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let mut reader = Some(BufReader::new(zstd::Decoder::new(File::open(path)?)?));
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.as_mut()?.read_until(b'\n', &mut line).inspect_err(|_| reader = None);
        read.map(|length| (length > 0).then_some(line)).transpose()
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Id;

    fn written(store: &Store, lines: &[Value]) -> RunId {
        let run = RunId::fresh();
        let mut journal = store.start_journal(&run, u64::MAX);
        lines.iter().for_each(|line| journal.append(line));
        journal.finish().unwrap();
        run
    }

    fn read(store: &Store, run: &RunId) -> Vec<Value> {
        let lines = store.journal(run).unwrap().into_iter().flatten();
        lines.map(|line| serde_json::from_slice(&line.unwrap()).unwrap()).collect()
    }

    #[test]
    fn erasing_takes_out_the_lines_about_an_id_and_no_others() {
        let (store, _folder) = Store::temporary();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10 {
            let line = |index| json!({"about": [random.u8(..4).to_string()], "text": "a\nb".repeat(index)});
            let mut lines: Vec<_> = (0..50).map(line).collect();
            let run = written(&store, &lines);
            store.erase_from_journals(&["2".into()].into()).unwrap();
            lines.retain(|line| line["about"][0] != "2");
            assert_eq!(read(&store, &run), lines);
        }
    }

    #[test]
    fn the_unreadable_end_of_a_journal_goes_with_any_erasure() {
        let (store, _folder) = Store::temporary();
        let run = written(&store, &[json!({"about": ["gone"]})]);
        File::options().write(true).open(store.journal_path(&run)).unwrap().set_len(20).unwrap();
        assert!(store.journal(&run).unwrap().unwrap().last().unwrap().is_err());
        store.erase_from_journals(&["gone".into()].into()).unwrap();
        assert_eq!(read(&store, &run), [] as [Value; 0]);
    }

    #[test]
    fn only_old_journals_expire() {
        let (store, _folder) = Store::temporary();
        let [old, new] = [(); 2].map(|()| written(&store, &[json!({"about": []})]));
        File::open(store.journal_path(&old)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        store.expire_journals(chrono::Utc::now() - chrono::TimeDelta::days(1), u64::MAX).unwrap();
        assert_eq!([&old, &new].map(|run| read(&store, run).len()), [0, 1]);
    }
}
