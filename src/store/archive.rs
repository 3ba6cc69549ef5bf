//! Calls and episodes: one open span, over sealed segments. Where two hold a key, the newer counts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, iter};

use arc_swap::ArcSwap;
use bytes::Bytes;
use chrono::TimeDelta;

use super::codec::{Changes, Entries, Entry, decode, decode_entry, every_key, full_key, table_after};
use super::error::Result;
use super::folder;
use super::folder::DataFolder;
use super::record::{Archived, Record, required};
use super::segment::Segment;
use super::span::{Span, written_from};
use super::tables::ArchivePosition;
use crate::model::Call;
use crate::sync::lock;

/// How long to wait before trying again to start a span, when the disk refused one.
const START_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Spans are in memory, so only a few may wait to be sealed.
const MAX_UNSEALED: usize = 8;

/// What retention keeps.
#[derive(Clone, Copy)]
pub struct Limits {
    pub age: TimeDelta,
    pub bytes: u64,
}

impl Limits {
    pub const NONE: Self = Self { age: TimeDelta::MAX, bytes: u64::MAX };
}

#[derive(Clone)]
enum Layer {
    Span(Arc<Span>),
    Segment(Arc<Segment>),
}

impl Layer {
    fn span(&self) -> Option<&Arc<Span>> {
        if let Self::Span(span) = self { Some(span) } else { None }
    }

    fn path(&self) -> &Path {
        match self {
            Self::Span(span) => &span.path,
            Self::Segment(segment) => &segment.path,
        }
    }

    /// A span's segment has its name, so a place in it outlasts sealing.
    fn name(&self) -> String {
        self.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Span(span) => Ok(span.get(key)),
            Self::Segment(segment) => segment.get(key),
        }
    }

    fn range(&self, keys: Range<String>) -> Entries {
        match self {
            Self::Span(span) => span.clone().range(keys),
            Self::Segment(segment) => segment.clone().range(keys),
        }
    }
}

struct Writer {
    /// None until the first write, so that reading leaves no empty span behind.
    open: Option<Arc<Span>>,
    refused_at: Option<Instant>,
}

pub struct Archive {
    folder: DataFolder,
    /// Newest first.
    layers: ArcSwap<Vec<Layer>>,
    writer: Mutex<Writer>,
    /// Held by whoever makes, replaces or removes segments.
    tending: Mutex<()>,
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
        sort(&mut layers);
        let open = layers.first().and_then(Layer::span).cloned();
        let writer = Mutex::new(Writer { open, refused_at: None });
        Ok(Self {
            folder: folder.clone(),
            layers: ArcSwap::from_pointee(layers),
            writer,
            tending: Mutex::default(),
        })
    }

    /// One that is only for reading a sidecar's segment. It keeps the file open, so that may be removed.
    pub(super) fn of_segment(folder: &DataFolder, segment: Arc<Segment>) -> Self {
        let layers = vec![Layer::Segment(segment)];
        let writer = Writer { open: None, refused_at: None };
        Self {
            folder: folder.clone(),
            layers: ArcSwap::from_pointee(layers),
            writer: writer.into(),
            tending: Mutex::default(),
        }
    }

    pub fn get<T: Archived>(&self, key: impl AsRef<str>) -> Result<Option<T>> {
        let key = full_key::<T>(key.as_ref());
        let found = self.layers.load_full().iter().find_map(|layer| layer.get(&key).transpose());
        found.map(|value| decode(key.as_bytes(), &value?)).transpose()
    }

    pub fn require<T: Archived>(&self, key: impl AsRef<str>) -> Result<T> {
        required(self.get(&key)?, key.as_ref())
    }

    pub fn all<T: Archived>(&self) -> impl Iterator<Item = Result<T>> + use<T> {
        self.after("")
    }

    /// The records whose keys follow `key`, in order.
    pub fn after<T: Archived>(&self, key: &str) -> impl Iterator<Item = Result<T>> + use<T> {
        merged(self.layers.load().iter().map(|layer| layer.range(table_after::<T>(key))).collect())
            .map(|entry| decode_entry(entry?))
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

    /// At least the `count` last written records of a table, if there are so many, in no set order.
    pub fn latest<T: Archived>(&self, count: usize) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for layer in self.layers.load_full().iter() {
            if records.len() >= count {
                break;
            }
            for entry in layer.range(table_after::<T>("")) {
                records.push(decode_entry(entry?)?);
            }
        }
        Ok(records)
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

    /// Commits the changes that `prepare` makes for the open span. It sees that span, since no record
    /// may lean on one in another.
    pub fn write<T>(&self, prepare: impl FnOnce(&Span, &mut Changes) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        let span = match writer.open.clone() {
            Some(span) if !span.is_full() && !span.has_failed() => span,
            _ => self.start_span(&mut writer)?,
        };
        let mut changes = Changes::default();
        let prepared = prepare(&span, &mut changes)?;
        span.commit(changes);
        Ok(prepared)
    }

    /// A writer calls this when it has no more for now. Until then, its last writes may be only in memory.
    pub fn settle(&self) {
        lock(&self.writer).open.iter().for_each(|span| span.settle());
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.layers.load_full().iter().filter_map(Layer::span).try_for_each(|span| span.flush())
    }

    /// Seals finished spans, and removes the oldest segments that are past the limits. Gives how many calls they had.
    ///
    /// Ages count up to `now`, which need not be what the clock says.
    pub fn tend(&self, limits: Limits, now: crate::model::Time) -> Result<usize> {
        let _tending = lock(&self.tending);
        // Removing comes first, since it makes the room that sealing may need.
        let mut bytes = self.bytes();
        let mut removed = 0;
        for segment in self.segments().into_iter().rev() {
            if bytes > limits.bytes || now - segment.sealed_at() > limits.age {
                self.remove_segment(&segment.path)?;
                bytes = bytes.saturating_sub(segment.bytes);
                removed += segment.count(Call::TABLE);
            }
        }
        if removed > 0 {
            tracing::info!("retention has removed {removed} calls, by retention.max_age or max_size_mib");
        }
        let over_size = bytes > limits.bytes;
        self.seal(now, |open| {
            over_size
                || open.is_full()
                || open.has_failed()
                || !open.is_empty() && open.is_older_than(limits.age / 4, now)
        })?;
        Ok(removed)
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
    pub(super) fn while_untended<T>(&self, work: impl FnOnce() -> T) -> T {
        let _tending = lock(&self.tending);
        work()
    }

    /// Puts a segment of these entries at `path`, in place of any that is there.
    pub(super) fn write_segment(
        &self,
        path: &Path,
        sealed_at: crate::model::Time,
        entries: impl Iterator<Item = Result<Entry>>,
    ) -> Result<()> {
        self.folder.replace_with(path, |file| Segment::write(file, sealed_at, entries))?;
        self.swap(path, Some(Layer::Segment(Arc::new(Segment::open(path)?))));
        Ok(())
    }

    fn seal(&self, now: crate::model::Time, finishes_open: impl Fn(&Span) -> bool) -> Result<()> {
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
        writer.open.take().inspect(|span| span.settle());
        let layers = self.layers.load();
        let unsealed: Vec<_> = layers.iter().filter_map(Layer::span).collect();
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

    fn segments(&self) -> Vec<Arc<Segment>> {
        let layers = self.layers.load();
        layers
            .iter()
            .filter_map(
                |layer| if let Layer::Segment(segment) = layer { Some(segment.clone()) } else { None },
            )
            .collect()
    }

    /// Takes out the layer at `path`, if any, and puts in another.
    fn swap(&self, path: &Path, new: Option<Layer>) {
        self.layers.rcu(|layers| {
            let mut layers: Vec<_> =
                layers.iter().filter(|layer| layer.path() != path).cloned().chain(new.clone()).collect();
            sort(&mut layers);
            layers
        });
    }
}

fn sort(layers: &mut [Layer]) {
    layers.sort_by(|left, right| right.path().file_name().cmp(&left.path().file_name()));
}

fn segment_path(folder: &DataFolder, span: &Path) -> PathBuf {
    folder.segments().join(span.file_name().unwrap_or_default()).with_extension("segment")
}

/// Merges sorted sources. Of equal keys, it gives that of the earliest source.
fn merged(mut sources: Vec<Entries>) -> impl Iterator<Item = Result<Entry>> {
    let mut heads = BinaryHeap::new();
    let mut to_advance: Vec<usize> = (0..sources.len()).collect();
    iter::from_fn(move || {
        while let Some(source) = to_advance.pop() {
            match sources[source].next() {
                Some(Ok((key, value))) => heads.push(Reverse((key, source, value))),
                Some(Err(error)) => return Some(Err(error)),
                None => {}
            }
        }
        let Reverse((key, source, value)) = heads.pop()?;
        to_advance.push(source);
        while heads.peek().is_some_and(|Reverse((next, ..))| *next == key) {
            to_advance.extend(heads.pop().map(|Reverse((_, source, _))| source));
        }
        Some(Ok((key, value)))
    })
}
