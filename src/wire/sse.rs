//! Server-sent events.

use std::borrow::Cow;

#[derive(Debug, PartialEq)]
pub struct Event<'a> {
    /// Empty if the event has no `event:` line.
    pub name: &'a str,
    pub data: Cow<'a, str>,
}

/// The events that have data. The last one counts even with no blank line after it.
pub fn events(stream: &str) -> impl Iterator<Item = Event<'_>> {
    let mut lines = lines(stream.trim_start_matches('\u{feff}'));
    std::iter::from_fn(move || {
        let mut name = "";
        let mut data = None::<Cow<str>>;
        for line in lines.by_ref() {
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match (field, &mut data) {
                ("data", None) => data = Some(value.into()),
                ("data", Some(data)) => data.to_mut().extend(["\n", value]),
                ("event", _) => name = value,
                (_, Some(_)) if line.is_empty() => break,
                (_, None) if line.is_empty() => name = "",
                _ => {}
            }
        }
        Some(Event { name, data: data? })
    })
}

/// A line ends with CRLF, LF or CR.
fn lines(stream: &str) -> impl Iterator<Item = &str> {
    stream.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_gives_the_same_events() {
        let stream = "\u{feff}data: a\ndata:b\n\n: comment\nevent: unused\n\ndata\n\nevent: x\ndata:  c";
        let expected =
            [("", "a\nb"), ("", ""), ("x", " c")].map(|(name, data)| Event { name, data: data.into() });
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(events(&stream.replace('\n', ending)).collect::<Vec<_>>(), expected);
        }
    }
}
