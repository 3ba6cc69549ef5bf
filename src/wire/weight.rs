//! How much memory a body would take once parsed. A number in a list takes forty times its bytes.

use memchr::{memchr_iter, memmem};

/// A comma counts 1, which stands for about 100 bytes. A million tokens of code weigh under a third of this.
const MAX_WEIGHT: usize = 1_000_000;
/// Most of a stream's events are dropped as soon as they are read.
const MAX_STREAM_WEIGHT: usize = 4 * MAX_WEIGHT;
const BRACKET_WEIGHT: usize = 4;

/// Strings count too, since one may hold JSON that is parsed in its turn.
pub fn fits_in_memory(body: &[u8]) -> bool {
    weighs_at_most(body, MAX_WEIGHT)
}

/// For a whole reply, or a stream of events.
pub fn reply_fits_in_memory(body: &[u8]) -> bool {
    let is_stream =
        || !body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start().starts_with(b"{");
    let events = || {
        let ends = memmem::find_iter(body, "\n\n").chain([body.len()]);
        ends.scan(0, |start, end| Some(&body[std::mem::replace(start, end)..end]))
    };
    let lines_fit = || body.split(|byte| *byte == b'\n').all(fits_in_memory);
    fits_in_memory(body)
        || is_stream()
            && weighs_at_most(body, MAX_STREAM_WEIGHT)
            && (events().all(fits_in_memory) || memmem::find(body, b"\r\n\r\n").is_some() && lines_fit())
}

/// A line of a log may hold a batch of spans.
pub fn line_fits_in_memory(line: &[u8]) -> bool {
    weighs_at_most(line, MAX_STREAM_WEIGHT)
}

fn weighs_at_most(body: &[u8], most: usize) -> bool {
    if body.len() * BRACKET_WEIGHT <= most {
        return true;
    }
    let count = |mark| memchr_iter(mark, body).count();
    let is_a_mark = |code: &[u8]| [b"2c", b"5b", b"7b"].iter().any(|mark| code.eq_ignore_ascii_case(*mark));
    let escaped =
        memmem::find_iter(body, r"\u00").filter(|at| body.get(at + 4..at + 6).is_some_and(is_a_mark));
    count(b',') + BRACKET_WEIGHT * (count(b'[') + count(b'{') + escaped.count()) <= most
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_values_are_heavy_however_they_are_written_and_long_text_is_not() {
        for (unit, count, fits) in [
            ("0,", MAX_WEIGHT, true),
            ("0,", MAX_WEIGHT + 1, false),
            ("[],", MAX_WEIGHT / 4, false),
            (r"0\u002C", MAX_WEIGHT, false),
            ("long text ", MAX_WEIGHT, true),
        ] {
            assert_eq!(fits_in_memory(unit.repeat(count).as_bytes()), fits, "{count} of {unit}");
        }
    }

    #[test]
    fn a_long_stream_fits_unless_one_event_is_heavy() {
        let events = "data: {\"a\":[0,0]}\n\n".repeat(MAX_WEIGHT / 8);
        assert!(reply_fits_in_memory(events.as_bytes()));
        assert!(!reply_fits_in_memory(format!("data: [{}0]\n\n", "0,".repeat(MAX_WEIGHT)).as_bytes()));
    }
}
