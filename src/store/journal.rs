//! A run's journal is one file of zstd-compressed JSON Lines. Each line has `about`, a list of ids.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::error::{Result, StoreError};
use super::folder;
use super::journal_frames::{Lines, Stretch, stretches};
use super::state::Store;
use crate::model::{RunId, Time};
use crate::sync::lock;

const RUN_LIMIT_BYTES: u64 = 512 << 20;
const TOTAL_LIMIT_BYTES: u64 = 2 << 30;
/// Journals may take one part in so many of the size limit, and one run's half of that.
const PARTS: u64 = 4;

/// The file is made with the first frame. After a failure to write, the rest is left out.
pub struct JournalWriter {
    path: PathBuf,
    limit: u64,
    lines: Mutex<Lines>,
    /// Apart from the lines, so that others add theirs while a frame is compressed.
    file: Mutex<io::Result<Option<File>>>,
}

impl JournalWriter {
    /// `about` must be the line's own.
    pub fn append(&self, about: &[String], line: &impl Serialize) {
        let mut json = Vec::with_capacity(32 << 10);
        serde_json::to_writer(&mut json, line).expect("our records are valid JSON");
        json.push(b'\n');
        let mut lines = lock(&self.lines);
        lines.add(&json, about);
        if lines.is_full() {
            self.write(lines);
        }
    }

    /// Gives why the journal is incomplete, if it is.
    pub fn finish(&self) -> io::Result<()> {
        self.write(lock(&self.lines));
        std::mem::replace(&mut *lock(&self.file), Err(io::Error::other("it was finished"))).map(drop)
    }

    fn write(&self, mut held: MutexGuard<Lines>) {
        let mut lines = std::mem::take(&mut *held);
        let is_empty = lines.is_empty();
        // Taken before the lines are let go, so that frames keep their order.
        let mut state = lock(&self.file);
        drop(held);
        let mut write = |file: &mut Option<File>| {
            let file = match file {
                Some(file) => file,
                none => {
                    fs::create_dir_all(self.path.with_file_name(""))?;
                    none.insert(File::create(&self.path)?)
                }
            };
            let frames = lines.take_frames()?;
            if file.stream_position()? + frames.len() as u64 > self.limit {
                let limit = self.limit >> 10;
                return Err(io::Error::other(format!(
                    "it is over {limit} KiB, its share of retention.max_size_mib"
                )));
            }
            file.write_all(&frames)
        };
        if let Ok(file) = &mut *state
            && !is_empty
            && let Err(error) = write(file)
        {
            *state = Err(error);
        }
    }
}

impl Store {
    /// `max_size` is that of retention, in bytes.
    pub fn start_journal(&self, run: &RunId, max_size: u64) -> JournalWriter {
        let limit = RUN_LIMIT_BYTES.min(max_size / PARTS / 2);
        JournalWriter {
            path: self.journal_path(run),
            limit,
            lines: Mutex::default(),
            file: Mutex::new(Ok(None)),
        }
    }

    /// None if the run called no plugin, or if its journal has expired.
    pub fn journal(&self, run: &RunId) -> Result<Option<impl Iterator<Item = Result<Vec<u8>>> + use<>>> {
        let path = self.journal_path(run);
        let damaged = {
            let what = path.display().to_string();
            move |source| StoreError::Damaged { what: what.clone(), source }
        };
        let lines = File::open(&path).and_then(lines).map(Some).or_else(folder::ignore_missing)?;
        Ok(lines.map(|lines| lines.map(move |line| line.map_err(&damaged))))
    }

    /// Rewrites each journal without the lines that are about any of these ids.
    pub fn erase_from_journals(&self, ids: &BTreeSet<String>) -> Result<()> {
        for path in folder::entries(&self.folder().journals())? {
            let journal = File::open(&path)?;
            let stretches = stretches(&journal, ids)?;
            if stretches.iter().all(|stretch| !stretch.may_be_about_them) {
                continue;
            }
            self.folder().replace_with(&path, |mut file| {
                for Stretch { place, may_be_about_them } in stretches {
                    (&journal).seek(SeekFrom::Start(place.start))?;
                    let mut stretch = (&journal).take(place.end - place.start);
                    if may_be_about_them {
                        copy_without(ids, stretch, file)?;
                    } else {
                        io::copy(&mut stretch, &mut file)?;
                    }
                }
                file.set_modified(journal.metadata()?.modified()?)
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

fn copy_without(ids: &BTreeSet<String>, frames: impl Read, mut file: &File) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        about: Vec<String>,
    }
    let mut kept = Lines::default();
    // What cannot be read cannot be shown to be free of them.
    for line in lines(frames)?.map_while(io::Result::ok) {
        let about = serde_json::from_slice(&line).ok().map(|Line { about }| about);
        if let Some(about) = about.filter(|about| !about.iter().any(|id| ids.contains(id))) {
            kept.add(&line, &about);
        }
        if kept.is_full() {
            file.write_all(&kept.take_frames()?)?;
        }
    }
    file.write_all(&kept.take_frames()?)
}

/// Each with its newline. An error, as at the end of a journal that a crash cut short, is the last item.
fn lines(frames: impl Read) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let mut frames = BufReader::new(frames);
    // An erasure may leave no frame at all, which zstd takes for one that is cut short.
    let has_frames = !frames.fill_buf()?.is_empty();
    let mut reader = has_frames.then_some(BufReader::new(zstd::Decoder::with_buffer(frames)?));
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
        let journal = store.start_journal(&run, u64::MAX);
        lines.iter().for_each(|line| journal.append(&Vec::deserialize(&line["about"]).unwrap(), line));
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
        for _ in 0..4 {
            let line = |index: usize| json!({"about": [random.u8(..20).to_string()], "text": "a\nb".repeat(index * 1000)});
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
    fn a_journal_of_format_1_is_erased_from_too() {
        let (store, _folder) = Store::temporary();
        let run = RunId::fresh();
        let text = "{\"about\":[\"gone\"]}\n{\"about\":[\"kept\"]}\n";
        fs::write(store.journal_path(&run), zstd::encode_all(text.as_bytes(), 1).unwrap()).unwrap();
        store.erase_from_journals(&["gone".into()].into()).unwrap();
        assert_eq!(read(&store, &run), [json!({"about": ["kept"]})]);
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
