//! The operator's regular expressions, which ignore letter case in any script.

use regex_lite::{Regex, RegexBuilder};

pub struct Pattern(Regex);

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let built = RegexBuilder::new(&fold(source)).case_insensitive(true).build();
        built.map(Self).map_err(|error| format!("{source:?} is not a regular expression: {error}"))
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(&fold(text))
    }
}

/// The engine folds only ASCII. That is left to it, since `\D` is not `\d`.
fn fold(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c } else { c.to_lowercase().next().unwrap_or(c) }).collect()
}
