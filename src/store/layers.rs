//! The archive's spans and segments as they stood at one moment. Where two hold a key, the newer counts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::chunks::Outline;
use super::codec::{Entries, Entry, full_key, parse};
use super::error::Result;
use super::record::Archived;
use super::segment::Segment;
use super::span::Span;

#[derive(Clone)]
pub(super) enum Layer {
    Span(Arc<Span>),
    Segment(Arc<Segment>),
}

impl Layer {
    pub fn span(&self) -> Option<&Arc<Span>> {
        if let Self::Span(span) = self { Some(span) } else { None }
    }

    pub fn segment(&self) -> Option<&Arc<Segment>> {
        if let Self::Segment(segment) = self { Some(segment) } else { None }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Span(span) => &span.path,
            Self::Segment(segment) => &segment.path,
        }
    }

    pub fn name(&self) -> String {
        name_of(self.path())
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Span(span) => Ok(span.get(key)),
            Self::Segment(segment) => segment.get(key),
        }
    }

    pub fn range(&self, keys: Range<String>) -> Entries {
        match self {
            Self::Span(span) => span.clone().range(keys),
            Self::Segment(segment) => segment.clone().range(keys),
        }
    }
}

/// A span's segment has its name, so what names a layer outlasts sealing.
pub(super) fn name_of(layer: &Path) -> String {
    layer.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Newest first.
pub(super) struct Layers(Vec<Layer>);

impl std::ops::Deref for Layers {
    type Target = [Layer];

    fn deref(&self) -> &[Layer] {
        &self.0
    }
}

impl Layers {
    pub fn new(mut layers: Vec<Layer>) -> Self {
        layers.sort_by(|left, right| right.path().file_name().cmp(&left.path().file_name()));
        Self(layers)
    }

    pub fn value(&self, key: &str) -> Result<Option<Bytes>> {
        self.iter().find_map(|layer| layer.get(key).transpose()).transpose()
    }

    pub fn get<T: Archived>(&self, key: &str) -> Result<Option<T>> {
        let key = full_key::<T>(key);
        self.value(&key)?.map_or(Ok(None), |value| self.decode(key.as_bytes(), &value))
    }

    /// None if a segment that held a chunk of it was moved away. The record has then gone with that segment.
    pub fn decode<T: Archived>(&self, key: &[u8], value: &Bytes) -> Result<Option<T>> {
        self.fill(Outline::read(key, value)?)?.map(|json| parse(key, &json)).transpose()
    }

    pub fn fill(&self, outline: Outline) -> Result<Option<Bytes>> {
        outline.filled(|key| self.value(key))
    }

    /// In the order of their keys.
    pub fn range(&self, keys: Range<String>) -> impl Iterator<Item = Result<Entry>> + use<> {
        merged(self.iter().map(|layer| layer.range(keys.clone())).collect())
    }
}

/// Merges sorted sources. Of equal keys, it gives that of the earliest source.
pub(super) fn merged(mut sources: Vec<Entries>) -> impl Iterator<Item = Result<Entry>> {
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
