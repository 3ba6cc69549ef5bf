//! A record is stored under `TABLE/KEY`, as JSON that is zstd-compressed unless it is short.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::DCtx;

use super::error::{Result, StoreError};
use super::record::Record;

const COMPRESS_FROM_BYTES: usize = 1024;
const STREAM_FROM_BYTES: usize = 4 << 20;

thread_local! {
    /// Making one costs more than compressing a call does.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::new(zstd::bulk::Compressor::new(1).expect("level 1 exists"));
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// A key and a value.
pub type Entry = (Bytes, Bytes);
pub type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

/// Writes that happen together or not at all.
#[derive(Default)]
pub struct Changes {
    pub(super) entries: Vec<Entry>,
}

impl Changes {
    pub fn put<T: Record>(&mut self, record: &T) {
        self.entries.push((full_key::<T>(&record.key()).into(), encode(record)));
    }
}

/// Appends the key and the value, each after its length as a little-endian u64.
pub fn pack((key, value): &Entry, packed: &mut Vec<u8>) {
    for part in [key, value] {
        packed.extend((part.len() as u64).to_le_bytes());
        packed.extend_from_slice(part);
    }
}

pub fn unpack(mut packed: Bytes) -> io::Result<Vec<Entry>> {
    let take = |packed: &mut Bytes| {
        let length = usize::try_from(packed.try_get_u64_le()?).ok().filter(|length| *length <= packed.len());
        length.map(|length| packed.split_to(length)).ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    let mut entries = Vec::new();
    while !packed.is_empty() {
        entries.push((take(&mut packed)?, take(&mut packed)?));
    }
    Ok(entries)
}

pub fn every_key() -> Range<String> {
    String::new()..char::MAX.into()
}

pub fn full_key<T: Record>(key: &str) -> String {
    [T::TABLE, "/", key].concat()
}

/// The keys of a table that follow `key`.
pub fn table_after<T: Record>(key: &str) -> Range<String> {
    // '0' is the character after '/'.
    full_key::<T>(key) + "\0"..format!("{}0", T::TABLE)
}

pub fn encode(record: &impl Serialize) -> Bytes {
    let mut json = Vec::with_capacity(4 << 10);
    match serde_json::to_writer(Small(&mut json), record) {
        Ok(()) if json.len() < COMPRESS_FROM_BYTES => Bytes::copy_from_slice(&json),
        Ok(()) => frame(&json),
        Err(_) => encode_as_a_stream(record).expect("our records are valid JSON").into_boxed_slice().into(),
    }
}

/// One zstd frame. It has no spare room, which would stay in memory with the span.
pub fn frame(content: &[u8]) -> Bytes {
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(content));
    frame.expect("compressing in memory cannot fail").into_boxed_slice().into()
}

/// A large record is never held as JSON, which would take twice its size and more.
fn encode_as_a_stream(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut writer = io::BufWriter::new(zstd::Encoder::new(Vec::new(), 1)?);
    serde_json::to_writer(&mut writer, record)?;
    writer.into_inner()?.finish()
}

/// Refuses to grow past `STREAM_FROM_BYTES`.
struct Small<'a>(&'a mut Vec<u8>);

impl io::Write for Small<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > STREAM_FROM_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn decode<T: Record>(key: &[u8], value: &[u8]) -> Result<T> {
    parse(key, &json_of(key, value)?)
}

pub fn parse<'a, T: Deserialize<'a>>(key: &[u8], json: &'a [u8]) -> Result<T> {
    // Checking all of it at once is quicker than checking each string.
    let json = str::from_utf8(json).map_err(|error| damaged(key, io::Error::other(error)))?;
    // A record nests a few levels deeper than the input it holds, whose depth was limited.
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|error| damaged(key, error.into()))
}

pub fn json_of<'a>(key: &[u8], value: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    if value.starts_with(b"{") {
        return Ok(value.into());
    }
    let mut json = Vec::new();
    decompress_onto(&mut json, key, value).map(|()| json.into())
}

pub fn decompress_onto(output: &mut Vec<u8>, key: &[u8], frame: &[u8]) -> Result<()> {
    unframe_onto(output, frame).map_err(|source| damaged(key, source))
}

pub fn unframe_onto(output: &mut Vec<u8>, frame: &[u8]) -> io::Result<()> {
    // With room for all of it, zstd needs no buffer of its own. A damaged frame may claim any size.
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0);
    let start = output.len();
    DECOMPRESSOR.with_borrow_mut(|context| match size as usize {
        size @ 1..=STREAM_FROM_BYTES => {
            output.resize(start + size, 0);
            let written = context.decompress(&mut output[start..], frame);
            written.map(drop).map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))
        }
        _ => {
            let read = zstd::Decoder::with_context(frame, context).read_to_end(output);
            // It would otherwise go on in the middle of this frame.
            read.map(drop).inspect_err(|_| *context = DCtx::create())
        }
    })
}

pub fn damaged(key: &[u8], source: io::Error) -> StoreError {
    StoreError::Damaged { what: format!("the record {}", String::from_utf8_lossy(key)), source }
}

pub fn decode_entry<T: Record>((key, value): (impl AsRef<[u8]>, impl AsRef<[u8]>)) -> Result<T> {
    decode(key.as_ref(), value.as_ref())
}
