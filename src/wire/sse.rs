//! Server-sent events.

/// The data of each event in a stream. The last event counts even with no blank line after it.
pub fn data(stream: &str) -> Vec<String> {
    let stream = stream.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut events = Vec::new();
    let mut lines = Vec::new();
    for line in stream.split(['\n', '\r']).chain([""]) {
        if let Some(value) = line.strip_prefix("data:") {
            lines.push(value.strip_prefix(' ').unwrap_or(value));
        } else if line.is_empty() && !lines.is_empty() {
            events.push(lines.join("\n"));
            lines.clear();
        }
    }
    events
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_ending_gives_the_same_events() {
        let stream = "\u{feff}data: a\ndata:b\n\n: comment\n\nevent: x\ndata:  c";
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(super::data(&stream.replace('\n', ending)), ["a\nb", " c"]);
        }
    }
}
