//! Output for people.

use std::io::{self, Write};

use serde::Serialize;

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn line(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", printable(text))?)
}

/// With `label` first, in a colour where that is wanted.
pub fn labelled(label: console::StyledObject<String>, text: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{label}{}", printable(text))?)
}

/// On standard error, whose reader may have gone too.
pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

pub fn indented(text: &str) -> anyhow::Result<()> {
    text.lines().try_for_each(|part| line(&format!("  {part}")))
}

pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Traffic is quoted in our output, and must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}
