//! Calls and episodes: one open span, over sealed segments.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, iter};

use arc_swap::ArcSwap;

use super::chunks::Outline;
use super::codec::{Entry, every_key, parse, table_after};
use super::error::Result;
use super::folder;
use super::folder::DataFolder;
use super::layers::{Layer, Layers};
use super::loans::Loan;
use super::record::{Archived, required};
use super::segment::Segment;
use super::span::{Span, written_from};
use super::tables::ArchivePosition;
use super::transaction::{Lending, Transaction};
use crate::model::{Call, CallId, Time};
use crate::sync::lock;

/// How long to wait before trying again to start a span, when the disk refused one.
const START_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Spans are in memory, so only a few may wait to be sealed.
const MAX_UNSEALED: usize = 8;

#[derive(Default)]
struct Writer {
    /// None until the first write, so that reading leaves no empty span behind.
    open: Option<Arc<Span>>,
    refused_at: Option<Instant>,
    lending: Lending,
}

/// The segments that retention has reached. What is left of them waits for its last loans to end.
#[derive(Default)]
pub(super) struct Expired {
    pub names: BTreeSet<String>,
    /// Whether the last try to trim them failed.
    pub is_untrimmed: bool,
}

pub struct Archive {
    folder: DataFolder,
    layers: ArcSwap<Layers>,
    writer: Mutex<Writer>,
    /// Held by whoever makes, replaces or removes segments.
    tending: Mutex<Expired>,
}

impl Archive {
    pub(super) fn open(folder: &DataFolder) -> Result<Self> {
        let mut layers = Vec::new();
        for path in folder::entries(&folder.segments())? {
            layers.push(Layer::Segment(Arc::new(Segment::open(&path)?)));
        }
        for path in folder::entries(&folder.spans())? {
            // A crash can come between sealing a span and removing it.
            if fs::exists(segment_path(folder, &path))? {
                fs::remove_dir_all(path)?;
            } else {
                layers.push(Layer::Span(Arc::new(Span::open(&path)?)));
            }
        }
        let layers = Layers::new(layers);
        let mut open = None;
        // New calls would take its records for whole, though a segment that lent to them has been moved away.
        if let Some(newest) = layers.first().filter(|layer| layer.span().is_some()) {
            let names = BTreeSet::from_iter(layers.iter().map(Layer::name));
            let is_whole = Loan::all_of(newest, &newest.name())?.iter().all(|it| names.contains(&it.lender));
            open = newest.span().filter(|_| is_whole).cloned();
        }
        let writer = Mutex::new(Writer { open, ..Writer::default() });
        Ok(Self {
            folder: folder.clone(),
            layers: ArcSwap::from_pointee(layers),
            writer,
            tending: Mutex::default(),
        })
    }

    /// One that is only for reading a sidecar's segment. It keeps the file open, so that may be removed.
    pub(super) fn of_segment(folder: &DataFolder, segment: Arc<Segment>) -> Self {
        let layers = Layers::new(vec![Layer::Segment(segment)]);
        Self {
            folder: folder.clone(),
            layers: ArcSwap::from_pointee(layers),
            writer: Mutex::default(),
            tending: Mutex::default(),
        }
    }

    pub(super) fn layers(&self) -> Arc<Layers> {
        self.layers.load_full()
    }

    pub fn get<T: Archived>(&self, key: impl AsRef<str>) -> Result<Option<T>> {
        self.layers().get(key.as_ref())
    }

    pub fn require<T: Archived>(&self, key: impl AsRef<str>) -> Result<T> {
        required(self.get(&key)?, key.as_ref())
    }

    pub fn all<T: Archived>(&self) -> impl Iterator<Item = Result<T>> + use<T> {
        self.after("")
    }

    /// The records whose keys follow `key`, in order.
    pub fn after<T: Archived>(&self, key: &str) -> impl Iterator<Item = Result<T>> + use<T> {
        let layers = self.layers();
        let entries = layers.range(table_after::<T>(key));
        entries
            .filter_map(move |entry| entry.and_then(|(key, value)| layers.decode(&key, &value)).transpose())
    }

    /// The entries in `keys` of each layer, the newest layer first, each with a place to go on `after`.
    pub(super) fn by_layer(
        &self,
        keys: Range<String>,
        after: &str,
    ) -> impl Iterator<Item = Result<(String, Entry)>> + use<> {
        let (first, last_key) = after.split_once(' ').unwrap_or_default();
        let first = first.to_owned();
        let last_key = last_key.to_owned();
        self.layers.load().to_vec().into_iter().flat_map(move |layer| {
            let name = layer.name();
            let entries = match first.as_str() {
                "" => layer.range(keys.clone()),
                first if *name > *first => Box::new(iter::empty()),
                first if name == first => layer.range(
                    format!("{last_key}\0").clamp(keys.start.clone(), keys.end.clone())..keys.end.clone(),
                ),
                _ => layer.range(keys.clone()),
            };
            entries
                .map(move |entry| entry.map(|it| (format!("{name} {}", String::from_utf8_lossy(&it.0)), it)))
        })
    }

    /// Whatever is written from now on comes after it.
    pub(super) fn position(&self) -> ArchivePosition {
        let writer = lock(&self.writer);
        match writer.open.clone().map(Layer::Span).or_else(|| self.layers.load().first().cloned()) {
            Some(layer) => ArchivePosition {
                layer: layer.name(),
                number: layer.span().map_or(u64::MAX, |it| it.next_number()),
            },
            None => ArchivePosition::default(),
        }
    }

    /// Their ids. None if the position's layer is gone, since later ones may then sort before it.
    pub(super) fn episodes_written_since(&self, position: &ArchivePosition) -> Result<Option<Vec<String>>> {
        let layers = self.layers.load_full();
        if !position.layer.is_empty() && layers.iter().all(|layer| layer.name() != position.layer) {
            return Ok(None);
        }
        let mut ids = Vec::new();
        for layer in layers.iter().take_while(|layer| layer.name() >= position.layer) {
            let first = if layer.name() == position.layer { position.number } else { 0 };
            for entry in layer.range(written_from(first)..written_from(u64::MAX)) {
                ids.extend(String::from_utf8_lossy(&entry?.0).rsplit('/').next().map(String::from));
            }
        }
        Ok(Some(ids))
    }

    /// At least the `count` last written records of a table, if there are so many, in no set order. Long texts
    /// are left out of calls.
    pub fn latest<T: Archived>(&self, count: usize) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for layer in self.layers.load_full().iter() {
            if records.len() >= count {
                break;
            }
            for entry in layer.range(table_after::<T>("")) {
                let (key, value) = entry?;
                records.push(parse(&key, &Outline::read(&key, &value)?.json)?);
            }
        }
        Ok(records)
    }

    /// When each call began, in no set order.
    pub fn call_times(&self) -> impl Iterator<Item = Result<(Time, CallId)>> + use<> {
        self.parts_of_calls().map(|call| call.map(|call: Call| (call.at, call.id)))
    }

    /// Of each call, the fields that `Part` has. Long texts are left out.
    pub fn parts_of_calls<Part: serde::de::DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<Part>> + use<Part> {
        self.layers().range(table_after::<Call>("")).map(|entry| {
            let (key, value) = entry?;
            parse(&key, &Outline::read(&key, &value)?.json)
        })
    }

    /// For a table whose records are written once.
    pub fn count<T: Archived>(&self) -> usize {
        let count = |layer: &Layer| match layer {
            Layer::Span(span) => span.clone().range(table_after::<T>("")).count(),
            Layer::Segment(segment) => segment.count(T::TABLE),
        };
        self.layers.load_full().iter().map(count).sum()
    }

    pub fn bytes(&self) -> u64 {
        let bytes = |layer: &Layer| match layer {
            Layer::Span(span) => span.bytes_on_disk(),
            Layer::Segment(segment) => segment.bytes,
        };
        self.layers.load_full().iter().map(bytes).sum()
    }

    /// Commits what `prepare` has put, unless it fails.
    pub fn write<T>(&self, prepare: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        let span = match writer.open.clone() {
            Some(span) if !span.is_full() && !span.has_failed() => span,
            _ => self.start_span(&mut writer)?,
        };
        let layers = self.layers();
        let mut transaction = Transaction::new(&span, &layers, &mut writer.lending);
        let prepared = prepare(&mut transaction)?;
        transaction.commit();
        Ok(prepared)
    }

    /// No write is under way while `work` runs.
    pub(super) fn lending<T>(&self, work: impl FnOnce(&mut Lending) -> T) -> T {
        work(&mut lock(&self.writer).lending)
    }

    /// From now on no layer leans on another, so each can be shipped and read alone.
    pub fn stop_lending(&self) {
        self.lending(|lending| lending.pauses += 1);
    }

    /// A writer calls this when it has no more for now. Until then, its last writes may be only in memory.
    pub fn settle(&self) {
        lock(&self.writer).open.iter().for_each(|span| span.settle());
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.layers.load_full().iter().filter_map(Layer::span).try_for_each(|span| span.flush())
    }

    /// Seals everything written so far, and keeps the segments as they are while `work` runs.
    pub(super) fn with_all_sealed<T>(&self, work: impl FnOnce(Vec<Arc<Segment>>) -> Result<T>) -> Result<T> {
        let _tending = lock(&self.tending);
        self.seal(chrono::Utc::now(), |_| true)?;
        work(self.segments())
    }

    pub(super) fn remove_segment(&self, path: &Path) -> Result<()> {
        fs::remove_file(path).or_else(folder::ignore_missing)?;
        self.swap(path, None);
        Ok(())
    }

    /// Keeps the segments as they are while `work` runs.
    pub(super) fn with_expired<T>(&self, work: impl FnOnce(&mut Expired) -> T) -> T {
        work(&mut lock(&self.tending))
    }

    /// Puts a segment of these entries at `path`, in place of any that is there.
    pub(super) fn write_segment(
        &self,
        path: &Path,
        sealed_at: Time,
        entries: impl Iterator<Item = Result<Entry>>,
    ) -> Result<()> {
        self.folder.replace_with(path, |file| Segment::write(file, sealed_at, entries))?;
        self.swap(path, Some(Layer::Segment(Arc::new(Segment::open(path)?))));
        Ok(())
    }

    pub(super) fn seal(&self, now: Time, finishes_open: impl Fn(&Span) -> bool) -> Result<()> {
        let finished: Vec<_> = {
            let mut writer = lock(&self.writer);
            writer.open.take_if(|open| finishes_open(open)).inspect(|span| span.settle());
            let is_open = |span: &Arc<Span>| writer.open.as_ref().is_some_and(|open| Arc::ptr_eq(open, span));
            self.layers.load().iter().filter_map(Layer::span).filter(|span| !is_open(span)).cloned().collect()
        };
        for span in finished {
            let path = span.path.clone();
            if !span.is_empty() {
                // Whichever of the two clocks is wrong, it must not seem older than it is.
                let sealed_at = now.max(chrono::Utc::now());
                self.write_segment(
                    &segment_path(&self.folder, &path),
                    sealed_at,
                    span.clone().range(every_key()),
                )?;
            }
            self.swap(&path, None);
            drop(span);
            fs::remove_dir_all(path)?;
        }
        Ok(())
    }

    fn start_span(&self, writer: &mut Writer) -> Result<Arc<Span>> {
        writer.open = None;
        writer.lending.borrowed.clear();
        let layers = self.layers.load();
        let unsealed: Vec<_> = layers.iter().filter_map(Layer::span).collect();
        // The new span may lean on these, so it must not outlast them in a crash. One that fails says so below.
        unsealed.iter().for_each(|span| drop(span.flush()));
        let is_refusing = writer.refused_at.is_some_and(|at| at.elapsed() < START_AGAIN_AFTER);
        if is_refusing || unsealed.len() >= MAX_UNSEALED || unsealed.iter().any(|span| span.has_failed()) {
            return Err(std::io::Error::other("the disk is full, failing or too slow").into());
        }
        let path = self.folder.spans().join(Span::name_after(self.layers.load().first().map(Layer::path)));
        let span = Arc::new(Span::open(&path).inspect_err(|_| {
            writer.refused_at = Some(Instant::now());
            let _ = fs::remove_dir_all(&path);
        })?);
        self.swap(&path, Some(Layer::Span(span.clone())));
        Ok(writer.open.insert(span).clone())
    }

    /// Newest first.
    pub(super) fn segments(&self) -> Vec<Arc<Segment>> {
        self.layers.load().iter().filter_map(Layer::segment).cloned().collect()
    }

    /// Takes out the layer at `path`, if any, and puts in another.
    fn swap(&self, path: &Path, new: Option<Layer>) {
        self.layers.rcu(|layers| {
            Layers::new(
                layers.iter().filter(|layer| layer.path() != path).cloned().chain(new.clone()).collect(),
            )
        });
    }
}

fn segment_path(folder: &DataFolder, span: &Path) -> PathBuf {
    folder.segments().join(span.file_name().unwrap_or_default()).with_extension("segment")
}
