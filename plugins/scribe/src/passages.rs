//! Splits a text into passages. None crosses a heading, so an edit changes only its own section's.

/// A shorter one holds no fact worth a question.
const LEAST_BYTES: usize = 80;
const TITLE_BYTES: usize = 120;
/// Where a passage may end, from best to worst.
const BREAKS: [&str; 5] = ["\n\n", "\n", ". ", "。", " "];

#[derive(Debug, PartialEq)]
pub struct Passage {
    /// What it is about, for a question to name.
    pub title: String,
    pub text: String,
}

/// The text's first heading, or else `name`, starts each title.
pub fn split(name: &str, text: &str, most_bytes: usize) -> Vec<Passage> {
    let sections = sections(text);
    let subject = sections.iter().find_map(|(heading, _)| *heading).unwrap_or(name);
    let mut passages = Vec::new();
    for (heading, body) in &sections {
        let mut title = match heading.filter(|heading| *heading != subject) {
            Some(heading) => format!("{subject}: {heading}"),
            None => subject.into(),
        };
        title.truncate(title.floor_char_boundary(TITLE_BYTES));
        let pieces = pieces(body, most_bytes).filter(|piece| piece.len() >= LEAST_BYTES);
        passages.extend(pieces.map(|piece| Passage { title: title.clone(), text: piece.into() }));
    }
    passages
}

/// By Markdown's headings. In a block of code, `#` starts a comment.
fn sections(text: &str) -> Vec<(Option<&str>, String)> {
    let (mut sections, mut open, mut is_code) = (Vec::new(), (None, String::new()), false);
    for line in text.lines() {
        is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        match line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' ')) {
            Some(heading) if !is_code => {
                sections.push(std::mem::replace(&mut open, (Some(heading.trim()), String::new())))
            }
            _ => open.1.extend([line, "\n"]),
        }
    }
    sections.push(open);
    sections
}

fn pieces(text: &str, most_bytes: usize) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let room = &rest[..rest.floor_char_boundary(most_bytes)];
        let after =
            |mark: &&str| room.rfind(mark).filter(|at| *at >= most_bytes / 3).map(|at| at + mark.len());
        let end = BREAKS.iter().find_map(after).filter(|_| room.len() < rest.len()).unwrap_or(room.len());
        let (piece, later) = rest.split_at(end);
        rest = later.trim_start();
        (end > 0).then_some(piece.trim_end())
    })
}
