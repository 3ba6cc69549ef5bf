//! Reads an episode, with no model, into the forms that the built-in plugins share. It gives no findings
//! and no scores: those are in `miners`.
//!
//! | to learn | use |
//! | --- | --- |
//! | each tool call with its result, and whether it failed or changed anything | [`steps`], [`Step`], [`Effect`] |
//! | the calls of an agent that writes its commands as text | [`with_commands_as_calls`] |
//! | a call's arguments, with what the tool's schema says of each | [`fields`], [`Field`] |
//! | whether a value follows from what the agent was told | [`Request`] |
//! | the replies, and how the user reacted to them | [`Story`], [`Reaction`] |
//! | a reply's sources, its manner, and what a complaint says of it | [`prose`] |
//! | which arguments were put right | [`corrections()`] |
//! | the lesson that a finding reports | [`Report`] |
//! | whether a text holds a phrase | [`Words`], [`cues!`] |

mod changes;
mod command;
mod corrections;
mod declining;
mod effect;
mod field;
mod named;
pub mod prose;
mod reaction;
mod report;
mod request;
mod step;
mod story;
mod text_commands;
mod tool_result;
mod values;
mod words;

pub use changes::sets_again;
pub use corrections::{Correction, Evidence, corrections, corrections_by_user};
pub use declining::{DECLINES, declining_sentences};
pub use effect::Effect;
pub use field::{Field, fields, value_of};
pub use reaction::{Reaction, assents};
pub use report::Report;
pub use request::{Request, respells};
pub use step::{Step, hash, is_free_text_key, is_label, is_prose, is_prose_key, only_looks, steps};
pub use story::{Reply, Round, Story};
pub use text_commands::with_commands_as_calls;
pub use tool_result::Failure;
pub use values::{clip, is_date, is_identifier_key, written};
pub use words::{Cue, Cues, Word, Words, count_cues, lower_case_words, parse_cues};
