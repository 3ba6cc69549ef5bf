//! A record's long texts, images and tool lists are stored apart from it, each once, under its digest.
//!
//! Such a record is `TAG`, the number of its chunks, each one's place and digest, and then its outline: its JSON
//! with the chunks cut out, which is still valid. Numbers are little-endian u64.

use std::ops::Range;

use bytes::{Buf, Bytes};
use sha2::{Digest, Sha256};

use super::codec::{damaged, decompress_onto, frame, json_of};
use super::error::Result;
use crate::model::{Call, Preamble};

pub(super) const PREFIX: &str = "shared/";
/// Neither JSON nor a zstd frame starts with it.
const TAG: u8 = b'+';
/// A shorter text is cheaper to store again than to look up.
const SHORTEST_BYTES: usize = 1024;
/// A shorter record is left to its segment's block, which compresses it better among its neighbours.
const COMPRESS_FROM_BYTES: usize = 4096;
/// A system prompt is cut after about one sentence in so many.
const SENTENCES: u64 = 16;

/// A record's JSON, and the ranges of it that become chunks, in order.
pub(super) struct Cut {
    json: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl Cut {
    pub fn of_call(call: &Call) -> Self {
        let mut json = Vec::with_capacity(COMPRESS_FROM_BYTES);
        serde_json::to_writer(&mut json, call).expect("our records are valid JSON");
        Self { ranges: long_strings(&json), json }
    }

    /// A prompt often has a line that changes in every call, such as the time. So it is cut into passages.
    pub fn of_preamble(Preamble { id, system, tools }: &Preamble) -> Self {
        let without_tools = serde_json::json!({"id": id, "system": system, "tools": []});
        let mut json = without_tools.to_string().into_bytes();
        let mut ranges = Vec::from_iter(long_strings(&json).into_iter().flat_map(|it| passages(&json, it)));
        json.truncate(json.len() - b"[]}".len());
        let start = json.len();
        serde_json::to_writer(&mut json, tools).expect("our records are valid JSON");
        ranges.extend(Some(start + 1..json.len() - 1).filter(|inside| inside.len() >= SHORTEST_BYTES));
        json.push(b'}');
        Self { json, ranges }
    }

    /// Gives the record's value, once `keep` has had each chunk's key and content.
    pub fn encode(self, mut keep: impl FnMut(String, &[u8])) -> Bytes {
        if self.ranges.is_empty() {
            return packed(&self.json);
        }
        let mut value = [&[TAG][..], &(self.ranges.len() as u64).to_le_bytes()].concat();
        let mut outline = Vec::new();
        let mut copied = 0;
        for range in self.ranges {
            outline.extend_from_slice(&self.json[copied..range.start]);
            copied = range.end;
            let content = &self.json[range];
            // Users write these bytes, so the digest must be one that nobody can make collide.
            let digest = &Sha256::digest(content)[..16];
            value.extend((outline.len() as u64).to_le_bytes());
            value.extend_from_slice(digest);
            keep(key_of(digest), content);
        }
        outline.extend_from_slice(&self.json[copied..]);
        value.extend_from_slice(&packed(&outline));
        Bytes::copy_from_slice(&value)
    }
}

/// A stored record, without its chunks.
pub(super) struct Outline {
    pub json: Bytes,
    /// Each one's place in the JSON, and its key.
    pub chunks: Vec<(usize, String)>,
}

impl Outline {
    pub fn read(key: &[u8], value: &Bytes) -> Result<Self> {
        let cut_short = || damaged(key, std::io::ErrorKind::UnexpectedEof.into());
        let mut rest = value.clone();
        let mut chunks = Vec::new();
        if rest.first() == Some(&TAG) {
            rest.advance(1);
            for _ in 0..rest.try_get_u64_le().map_err(|_| cut_short())? {
                let place = rest.try_get_u64_le().map_err(|_| cut_short())?;
                let digest = rest.try_get_u128().map_err(|_| cut_short())?;
                chunks.push((place as usize, key_of(&digest.to_be_bytes())));
            }
        }
        let json = match json_of(key, &rest)? {
            std::borrow::Cow::Borrowed(_) => rest,
            std::borrow::Cow::Owned(json) => json.into(),
        };
        let places = chunks.iter().map(|(place, _)| *place).chain([json.len()]);
        if places.is_sorted() { Ok(Self { json, chunks }) } else { Err(cut_short()) }
    }

    /// The JSON with its chunks put back. None if `find` lacks one.
    pub fn filled(self, find: impl Fn(&str) -> Result<Option<Bytes>>) -> Result<Option<Bytes>> {
        if self.chunks.is_empty() {
            return Ok(Some(self.json));
        }
        let mut json = Vec::new();
        let mut copied = 0;
        for (place, key) in self.chunks {
            json.extend_from_slice(&self.json[copied..place]);
            copied = place;
            let Some(chunk) = find(&key)? else { return Ok(None) };
            decompress_onto(&mut json, key.as_bytes(), &chunk)?;
        }
        json.extend_from_slice(&self.json[copied..]);
        Ok(Some(json.into()))
    }
}

fn packed(json: &[u8]) -> Bytes {
    if json.len() < COMPRESS_FROM_BYTES { Bytes::copy_from_slice(json) } else { frame(json) }
}

fn key_of(digest: &[u8]) -> String {
    [PREFIX, &hex::encode(digest)].concat()
}

/// What is between the quotes of each long string.
fn long_strings(json: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if json.len() < SHORTEST_BYTES {
        return ranges;
    }
    let mut start = None;
    for quote in memchr::memchr_iter(b'"', json).filter(|at| !is_escaped(json, *at)) {
        match start.take() {
            None => start = Some(quote + 1),
            Some(start) => ranges.extend((quote - start >= SHORTEST_BYTES).then_some(start..quote)),
        }
    }
    ranges
}

fn is_escaped(json: &[u8], at: usize) -> bool {
    json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// Where a passage ends depends only on its last sentence, so an edit moves no cut that is far from it.
fn passages(json: &[u8], text: Range<usize>) -> Vec<Range<usize>> {
    let ends_a_sentence = |end: &usize| match &json[end - 2..*end] {
        b"\\n" => is_escaped(json, end - 1),
        last_two => last_two == b". ",
    };
    let mut cuts = vec![text.start];
    let mut start = text.start;
    for end in (text.start + 2..text.end).filter(ends_a_sentence).chain([text.end]) {
        if end - start >= SHORTEST_BYTES {
            cuts.extend([start, end]);
        } else if end == text.end || xxhash_rust::xxh3::xxh3_64(&json[start..end]).is_multiple_of(SENTENCES) {
            cuts.push(end);
        }
        start = end;
    }
    cuts.windows(2).map(|it| it[0]..it[1]).filter(|passage| passage.len() >= SHORTEST_BYTES / 4).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Id, Message, PreambleId};
    use crate::store::codec::frame;

    fn preamble(text: String) -> Preamble {
        let tools = vec![json!({"description": text})];
        Preamble { id: PreambleId::from_bits(1), system: vec![Message::user(text)], tools }
    }

    fn stored(preamble: &Preamble) -> (Bytes, BTreeMap<String, Bytes>) {
        let mut chunks = BTreeMap::new();
        (Cut::of_preamble(preamble).encode(|key, content| drop(chunks.insert(key, frame(content)))), chunks)
    }

    #[test]
    fn any_text_comes_back_and_leaves_a_valid_outline() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let pieces = ["\\", "\"", "\n", "n", ". ", "é", "\u{1}", "some words "];
            let text = (0..random.usize(..3000)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let preamble = preamble(text);
            let (value, chunks) = stored(&preamble);
            let outline = Outline::read(b"key", &value).unwrap();
            serde_json::from_slice::<Preamble>(&outline.json).unwrap();
            let json = outline.filled(|key| Ok(chunks.get(key).cloned())).unwrap().unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), json!(preamble));
            // A value that is cut short is refused, or shows when its JSON is read.
            let short = Outline::read(b"key", &value.slice(..random.usize(..value.len())));
            assert!(!short.is_ok_and(|it| serde_json::from_slice::<Value>(&it.json).is_ok()));
        }
    }

    #[test]
    fn a_changed_line_changes_one_passage_wherever_it_is() {
        let lines = Vec::from_iter((0..400).map(|number| format!("Rule {number} is that you must be kind")));
        let chunks_with = |place: usize, line: &str| {
            let text = [&lines[..place], &[line.into()], &lines[place..]].concat().join("\n");
            stored(&Preamble { tools: Vec::new(), ..preamble(text) }).1
        };
        for place in [0, 150, 400] {
            let [first, second] = ["It is 10:00", "It is now 10:01"].map(|line| chunks_with(place, line));
            assert!(first.len() > 10);
            assert!(second.keys().filter(|key| !first.contains_key(*key)).count() <= 2);
        }
    }
}
