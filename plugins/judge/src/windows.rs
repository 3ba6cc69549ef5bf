//! Fits a record to a judge's context. What the tools wrote is shortened first. If that is not enough,
//! the record is read in windows, which between them show every reply in full.

use std::ops::Range;

use crate::transcript::{Line, shrinkers, size};

const MOST_WINDOWS: usize = 64;
/// With less room, a window would show too little to judge.
const LEAST_TOKENS: usize = 300;
/// A line that is cut to less says too little.
const LEAST_BYTES: usize = 80;
const ENDING_LINES: usize = 4;
/// Lines that a window repeats from the one before, so that its first reply is not read cold.
const OVERLAP_LINES: usize = 2;

/// The whole record, or its windows in order. None if it cannot be read in `room` tokens.
pub fn of(whole: &[Line], room: usize) -> Option<Vec<Vec<Line>>> {
    let mut lines = Vec::new();
    for shrink in shrinkers() {
        lines = shrink(whole);
        if size(&lines) <= room {
            return Some(vec![lines]);
        }
    }
    if room < LEAST_TOKENS {
        return None;
    }
    // A rollout's first reply may follow a long history, which is read with the rest.
    let is_history = |line: &Line| line.is_judged || line.speaker == "earlier_reply";
    let request = lines.iter().position(|line| line.speaker == "user").map_or(0, |index| index + 1);
    let first_reply = lines.iter().position(|line| line.is_judged)?;
    let opening_end = lines.iter().position(is_history)?.max(request).min(first_reply);
    let (opening, body) = lines.split_at(opening_end);

    let opening = squeezed(opening, room / 2)?;
    let left = room - size(&opening);
    let (ending_room, overlap_room) = (left / 4, left / 8);
    let ending = last_lines(body, ENDING_LINES, ending_room);
    let chunk_room = left.checked_sub(size(&ending) + overlap_room + 2 * gap().tokens())?;
    let body: Vec<_> = body.iter().flat_map(|line| pieces(line.clone(), chunk_room)).collect();

    let mut chunks = chunks(&body, chunk_room);
    chunks.retain(|chunk| body[chunk.clone()].iter().any(|line| line.is_judged));
    let window = |chunk: Range<usize>| {
        let mut window = opening.clone();
        let overlap = last_lines(&body[..chunk.start], OVERLAP_LINES, overlap_room);
        window.extend((overlap.len() < chunk.start).then(gap));
        window.extend(overlap);
        window.extend_from_slice(&body[chunk.clone()]);
        let rest = body.len() - chunk.end;
        window.extend((rest > ending.len()).then(gap));
        window.extend_from_slice(&ending[ending.len().saturating_sub(rest)..]);
        window
    };
    let fits = chunks.len() <= MOST_WINDOWS && body.iter().all(|line| line.tokens() <= chunk_room);
    fits.then(|| chunks.into_iter().map(window).collect())
}

fn gap() -> Line {
    Line::note("note", "Turns not shown.")
}

/// The lines, with the longest cut to a common length so that all fit. Rules are never cut.
fn squeezed(lines: &[Line], room: usize) -> Option<Vec<Line>> {
    let longest = lines.iter().map(|line| line.text.len()).max().unwrap_or(0).min(room * 4);
    let lengths = std::iter::successors(Some(longest.max(LEAST_BYTES)), |bytes| Some(bytes * 7 / 8));
    let cut = |bytes| -> Vec<_> {
        lines
            .iter()
            .map(|line| if line.speaker == "rule" { line.clone() } else { line.abridged(bytes) })
            .collect()
    };
    lengths.take_while(|bytes| *bytes >= LEAST_BYTES).map(cut).find(|lines| size(lines) <= room)
}

/// As many of the last lines as fit, up to `most`. They are context: another window judges them.
fn last_lines(lines: &[Line], most: usize, room: usize) -> Vec<Line> {
    let mut counts = (1..=most.min(lines.len())).rev();
    let mut last = counts.find_map(|count| squeezed(&lines[lines.len() - count..], room)).unwrap_or_default();
    for line in last.iter_mut().filter(|line| line.is_judged) {
        (line.speaker, line.is_judged) = ("other_reply", false);
    }
    last
}

/// A line in as many pieces as it takes for each to fit.
fn pieces(line: Line, room: usize) -> Vec<Line> {
    if line.text.len() < LEAST_BYTES || line.tokens() <= room {
        return vec![line];
    }
    let (front, back) = line.text.split_at(line.text.floor_char_boundary(line.text.len() / 2));
    [front, back].into_iter().flat_map(|half| pieces(line.with_text(half), room)).collect()
}

fn chunks(lines: &[Line], room: usize) -> Vec<Range<usize>> {
    let (mut chunks, mut start, mut used) = (Vec::new(), 0, 0);
    for (index, tokens) in lines.iter().map(Line::tokens).enumerate() {
        if used + tokens > room && index > start {
            chunks.push(start..index);
            (start, used) = (index, 0);
        }
        used += tokens;
    }
    chunks.push(start..lines.len());
    chunks
}
