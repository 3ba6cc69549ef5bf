//! Replies in words: what they may draw on, how they are wanted, and what a complaint says of them.

mod complaint;
mod content;
mod fact;
mod manner;
mod sources;
mod tokens;
mod wish;

pub use complaint::{Complaint, has_complaint_cue};
pub use content::Content;
pub use manner::{Manner, SOURCE, STOPS};
pub use sources::{KnownLabels, Sources, split_request};
pub use tokens::{Token, find_run, sentences, stems, tokens, word_count};
