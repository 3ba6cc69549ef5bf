//! A result with blanks where it repeats what the agent typed or named.

use std::cmp::Reverse;

/// A noncharacter, which no page is meant to hold.
const BLANK: char = '\u{fdd0}';
/// A shorter text is on most pages by chance.
const SHORTEST_BYTES: usize = 2;

/// The name of each blank, and what fills it: an element's label and its text, or no name and a handle.
pub type Fillings = Vec<(String, String)>;

/// The ways in which a page or an address may spell a text.
fn spellings(text: &str) -> [String; 3] {
    let escape = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'*' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let escaped: String = text.bytes().map(escape).collect();
    [text.into(), escaped.replace("%20", "+"), escaped]
}

/// Pieces of text and blanks in turn. A blank is the number of a spelling, and then a name.
pub fn blank(text: &str, fillings: &[(String, String)]) -> String {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric();
    let mut found = Vec::new();
    for (name, filling) in fillings.iter().filter(|(name, it)| name.is_empty() || it.len() >= SHORTEST_BYTES)
    {
        for (number, spelling) in spellings(filling).iter().enumerate() {
            for (at, _) in text.match_indices(spelling.as_str()) {
                let (before, end) = (&text[..at], at + spelling.len());
                // A plain word is spelt alike in all three ways, but in a query the next text will be escaped.
                let is_in_query = before.ends_with('=');
                if !before.ends_with(is_letter) && !text[end..].starts_with(is_letter) {
                    found.push((at, Reverse(end), is_in_query == (number == 0), number, name));
                }
            }
        }
    }
    found.sort();
    let (mut template, mut done) = (String::new(), 0);
    for (at, Reverse(end), _, number, name) in found {
        if at >= done {
            template += &format!(
                "{}{BLANK}{number}{}{BLANK}",
                text[done..at].replace(BLANK, ""),
                name.replace(BLANK, "")
            );
            done = end;
        }
    }
    template + &text[done..].replace(BLANK, "")
}

/// None if a blank has nothing to fill it.
pub fn fill(template: &str, fillings: &[(String, String)]) -> Option<String> {
    let mut text = String::with_capacity(template.len());
    for (at, piece) in template.split(BLANK).enumerate() {
        if at % 2 == 0 {
            text += piece;
        } else {
            let (number, name) = piece.split_at_checked(1)?;
            let (_, filling) = fillings.iter().find(|(other, _)| other == name)?;
            text += spellings(filling).get(number.parse::<usize>().ok()?)?;
        }
    }
    Some(text)
}
