//! An immutable file of entries, sorted by key.
//!
//! It is `MAGIC`, then zstd frames with checksums, then the footer's place as two little-endian u64.
//! The frames are blocks of packed entries, a Bloom filter of the keys, and the footer, which is JSON.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::block_cache::CachedBlocks;
use super::codec::{Entries, Entry, every_key, pack, unframe_onto, unpack};
use super::error::{Result, StoreError};
use crate::model::Time;

/// Its last character is the version of this layout.
const MAGIC: &[u8; 8] = b"OUTRSEG1";
const BLOCK_BYTES: usize = 32 << 10;
/// With 8 probes, about one lookup in 300 reads a block in vain.
const FILTER_BITS_PER_KEY: usize = 12;
const FILTER_PROBES: u64 = 8;

/// An offset and a length.
type Place = (u64, u64);

#[derive(Serialize, Deserialize)]
struct Footer {
    sealed_at: Time,
    /// How many entries each table has.
    counts: BTreeMap<String, usize>,
    /// Each with its last key.
    blocks: Vec<(Box<str>, Place)>,
    filter: Place,
}

pub struct Segment {
    pub path: PathBuf,
    pub bytes: u64,
    /// Held open, so that a reader is not upset when the file is replaced or removed.
    file: File,
    footer: Footer,
    filter: Vec<u8>,
    blocks: CachedBlocks,
}

impl Segment {
    /// `entries` must be sorted by key.
    pub fn write(file: &File, sealed_at: Time, entries: impl Iterator<Item = Result<Entry>>) -> Result<()> {
        let mut frames = FrameWriter::new(file)?;
        let mut counts: Vec<(String, usize)> = Vec::new();
        let mut blocks = Vec::new();
        let mut hashes = Vec::new();
        let mut block = Vec::new();
        let mut entries = entries.peekable();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            pack(&entry, &mut block);
            let (key, _) = entry;
            hashes.push(xxhash_rust::xxh3::xxh3_64(&key));
            let table = key.split(|byte| *byte == b'/').next().unwrap_or_default();
            match counts.last_mut().filter(|(last, _)| last.as_bytes() == table) {
                Some((_, count)) => *count += 1,
                None => counts.push((String::from_utf8_lossy(table).into(), 1)),
            }
            // A large entry starts a block, so that reading its small neighbours does not read it.
            let is_small = |next: &Result<Entry>| next.as_ref().is_ok_and(|it| it.1.len() < BLOCK_BYTES);
            if block.len() >= BLOCK_BYTES || !entries.peek().is_some_and(is_small) {
                blocks.push((String::from_utf8_lossy(&key).into(), frames.append(&block)?));
                block.clear();
            }
        }
        let mut filter = vec![0; hashes.len() * FILTER_BITS_PER_KEY / 8 + 1];
        let filter_bytes = filter.len();
        hashes
            .into_iter()
            .flat_map(|hash| probes(hash, filter_bytes))
            .for_each(|(byte, bit)| filter[byte] |= bit);
        let footer = Footer {
            sealed_at,
            counts: counts.into_iter().collect(),
            blocks,
            filter: frames.append(&filter)?,
        };
        Ok(frames.finish(&footer)?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let read = || {
            let bytes = file.metadata()?.len();
            if read_at(&file, bytes, (0, 8))? != MAGIC {
                return Err(io::Error::other("it is not a segment of this version"));
            }
            let mut end = Bytes::from(read_at(&file, bytes, (bytes.saturating_sub(16), 16))?);
            let footer: Footer =
                serde_json::from_slice(&read_frame(&file, bytes, (end.get_u64_le(), end.get_u64_le()))?)?;
            let filter = read_frame(&file, bytes, footer.filter)?;
            io::Result::Ok((bytes, footer, filter))
        };
        let (bytes, footer, filter) = read().map_err(|source| damaged(path, source))?;
        Ok(Self { path: path.into(), bytes, file, footer, filter, blocks: CachedBlocks::default() })
    }

    pub fn sealed_at(&self) -> Time {
        self.footer.sealed_at
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.footer.counts.values().sum()
    }

    pub fn count(&self, table: &str) -> usize {
        self.footer.counts.get(table).copied().unwrap_or(0)
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let may_hold = probes(xxhash_rust::xxh3::xxh3_64(key.as_bytes()), self.filter.len())
            .all(|(byte, bit)| self.filter.get(byte).is_some_and(|byte| byte & bit != 0));
        let index = may_hold.then(|| self.first_block_from(key));
        let Some(index) = index.filter(|index| *index < self.footer.blocks.len()) else { return Ok(None) };
        let block = self.blocks.get_or_read(index, || self.block(index))?;
        let place = block.binary_search_by(|(found, _)| found[..].cmp(key.as_bytes()));
        Ok(place.ok().map(|place| block[place].1.clone()))
    }

    pub fn range(self: Arc<Self>, keys: Range<String>) -> Entries {
        let blocks = self.first_block_from(&keys.start)
            ..self.footer.blocks.len().min(self.first_block_from(&keys.end) + 1);
        let entries = blocks.flat_map(move |index| match self.block(index) {
            Ok(entries) => entries.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let is_outside = move |(key, _): &Entry| *key < keys.start || *key >= keys.end;
        Box::new(entries.filter(move |entry| !entry.as_ref().is_ok_and(&is_outside)))
    }

    pub fn entries(self: Arc<Self>) -> Entries {
        self.range(every_key())
    }

    fn first_block_from(&self, key: &str) -> usize {
        self.footer.blocks.partition_point(|(last, _)| &**last < key)
    }

    fn block(&self, index: usize) -> Result<Vec<Entry>> {
        let block = read_frame(&self.file, self.bytes, self.footer.blocks[index].1);
        block.and_then(|block| unpack(block.into())).map_err(|source| damaged(&self.path, source))
    }
}

struct FrameWriter<'a> {
    output: BufWriter<&'a File>,
    offset: u64,
    compressor: zstd::bulk::Compressor<'static>,
}

impl<'a> FrameWriter<'a> {
    fn new(file: &'a File) -> io::Result<Self> {
        let mut output = BufWriter::new(file);
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        output.write_all(MAGIC)?;
        compressor.include_checksum(true)?;
        Ok(Self { output, offset: MAGIC.len() as u64, compressor })
    }

    fn append(&mut self, content: &[u8]) -> io::Result<Place> {
        let frame = self.compressor.compress(content)?;
        self.output.write_all(&frame)?;
        let place = (self.offset, frame.len() as u64);
        self.offset += place.1;
        Ok(place)
    }

    fn finish(mut self, footer: &Footer) -> io::Result<()> {
        let (offset, length) = self.append(&serde_json::to_vec(footer)?)?;
        self.output.write_all(&[offset.to_le_bytes(), length.to_le_bytes()].concat())?;
        self.output.flush()
    }
}

/// The byte and the bit of each place in the filter that a key sets.
fn probes(hash: u64, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let bit = move |probe: u64| {
        hash.wrapping_add(probe.wrapping_mul(hash.rotate_left(32) | 1)) % (8 * filter_bytes.max(1) as u64)
    };
    (0..FILTER_PROBES).map(bit).map(|bit| ((bit / 8) as usize, 1 << (bit % 8)))
}

fn read_frame(file: &File, size: u64, place: Place) -> io::Result<Vec<u8>> {
    let frame = read_at(file, size, place)?;
    if frame.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut content = Vec::new();
    unframe_onto(&mut content, &frame).map(|()| content)
}

fn read_at(file: &File, size: u64, (offset, length): Place) -> io::Result<Vec<u8>> {
    if offset.saturating_add(length) > size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

fn damaged(path: &Path, source: io::Error) -> StoreError {
    StoreError::Damaged { what: path.display().to_string(), source }
}
