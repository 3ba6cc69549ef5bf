//! Whether a value came up earlier in the episode.

use memchr::memmem::Finder;
use outrigger_plugin::Message;
use rustc_hash::FxHashSet;

/// Searching stops after this many passes over the episode, so that time stays linear.
const MOST_PASSES: usize = 64;
/// What it costs to start on a text, in bytes searched.
const TEXT_COST: usize = 64;

/// All that was said before some turn. Values are mostly copied from nearby, so a search backwards
/// is much cheaper than an index.
pub struct Known<'a> {
    messages: &'a [Message],
    read: usize,
    found: FxHashSet<String>,
    /// The first `squeezed_count` messages in lower case, with only their letters and digits.
    squeezed: String,
    squeezed_count: usize,
    bytes_left: usize,
}

impl<'a> Known<'a> {
    pub fn new(messages: &'a [Message]) -> Self {
        let bytes_left = MOST_PASSES.saturating_mul(texts(messages).map(|it| it.len() + TEXT_COST).sum());
        let (found, squeezed) = Default::default();
        Self { messages, read: 0, found, squeezed, squeezed_count: 0, bytes_left }
    }

    /// Turns must not fall.
    pub fn read_up_to(&mut self, turn: u32) {
        self.read = turn as usize;
    }

    /// Whether it was written just so. True, too, once searching has stopped.
    pub fn has(&mut self, value: &str) -> bool {
        if self.bytes_left == 0 || self.found.contains(value) {
            return true;
        }
        let finder = Finder::new(value);
        let is_found = texts(&self.messages[..self.read]).rev().any(|text| {
            self.bytes_left = self.bytes_left.saturating_sub(text.len() + TEXT_COST);
            self.bytes_left == 0 || finder.find(text.as_bytes()).is_some()
        });
        if is_found {
            self.found.insert(value.into());
        }
        is_found
    }

    /// The user may have written `ab 12-34`, or full-width digits, for `AB1234`.
    pub fn has_in_any_spelling(&mut self, token: &str) -> bool {
        if self.has(token) {
            return true;
        }
        for text in texts(&self.messages[self.squeezed_count..self.read]) {
            let letters = text.chars().map(narrow).filter(char::is_ascii_alphanumeric);
            self.squeezed.extend(letters.map(|letter| letter.to_ascii_lowercase()));
        }
        self.squeezed_count = self.read;
        self.squeezed.contains(&token.to_ascii_lowercase())
    }
}

fn narrow(letter: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = 0xfee0;
    match letter {
        '！'..='～' => char::from((letter as u32 - FULL_WIDTH_OFFSET) as u8),
        _ => letter,
    }
}

fn texts(messages: &[Message]) -> impl DoubleEndedIterator<Item = &String> {
    messages
        .iter()
        .flat_map(|message| message.tool_calls.iter().map(|call| &call.arguments).chain([&message.text]))
}
