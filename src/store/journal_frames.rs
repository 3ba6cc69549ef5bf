//! A journal's file is a run of zstd frames. Before each stands a skippable frame with its length and the ids that
//! its lines are about, so that an erasure reads only the frames that it changes. Any zstd reader passes over those.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Buf;

use super::codec::frame;

const SKIPPABLE: u32 = 0x184d_2a50;
/// The magic number, the size of what it holds, and the length of the next frame.
const HEAD_BYTES: usize = 4 + 4 + 8;
const FULL_BYTES: usize = 1 << 20;

/// Lines on their way into one frame.
#[derive(Default)]
pub(super) struct Lines {
    text: Vec<u8>,
    about: BTreeSet<String>,
}

impl Lines {
    pub fn add(&mut self, line: &[u8], about: &[String]) {
        self.text.extend_from_slice(line);
        self.about.extend(about.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.text.len() >= FULL_BYTES
    }

    /// Gives both frames, and is empty afterwards.
    pub fn take_frames(&mut self) -> io::Result<Vec<u8>> {
        let Self { text, about } = std::mem::take(self);
        if text.is_empty() {
            return Ok(Vec::new());
        }
        let content = frame(&text);
        let ids = serde_json::to_vec(&about)?;
        let size = u32::try_from(8 + ids.len()).map_err(io::Error::other)?;
        let length = content.len() as u64;
        Ok([&SKIPPABLE.to_le_bytes()[..], &size.to_le_bytes(), &length.to_le_bytes(), &ids, &content]
            .concat())
    }
}

/// Some bytes of a journal that can be read by themselves.
pub(super) struct Stretch {
    pub place: Range<u64>,
    /// False only if it is known to be about none of the ids.
    pub may_be_about_them: bool,
}

/// A journal of format 1 is one frame that lists no ids. The end of one that a crash cut short is such a stretch too.
pub(super) fn stretches(file: &File, ids: &BTreeSet<String>) -> io::Result<Vec<Stretch>> {
    let size = file.metadata()?.len();
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut start = 0;
    while start < size {
        let (end, may_be_about_them) = listed(file, start..size, ids).unwrap_or((size, true));
        match stretches.last_mut().filter(|last| last.may_be_about_them == may_be_about_them) {
            Some(last) => last.place.end = end,
            None => stretches.push(Stretch { place: start..end, may_be_about_them }),
        }
        start = end;
    }
    Ok(stretches)
}

/// Where the frame at the start of `rest` ends, and whether it is about any of the ids.
fn listed(file: &File, rest: Range<u64>, ids: &BTreeSet<String>) -> Option<(u64, bool)> {
    let mut head = [0; HEAD_BYTES];
    file.read_exact_at(&mut head, rest.start).ok()?;
    let mut head = &head[..];
    let (magic, size, length) = (head.get_u32_le(), head.get_u32_le(), head.get_u64_le());
    let end = (rest.start + 8 + u64::from(size))
        .checked_add(length)
        .filter(|end| magic == SKIPPABLE && *end <= rest.end)?;
    let mut about = vec![0; size.checked_sub(8)? as usize];
    file.read_exact_at(&mut about, rest.start + HEAD_BYTES as u64).ok()?;
    let about: Vec<String> = serde_json::from_slice(&about).ok()?;
    Some((end, about.iter().any(|id| ids.contains(id))))
}
