//! A run's note, with the ids of what it quotes.

use std::collections::BTreeMap;

use crate::model::{Activity, Run, RunState};

#[derive(Default)]
pub struct Note {
    parts: Vec<String>,
    quotes: Vec<String>,
    may_quote_anything: bool,
    has_failed: bool,
}

impl Note {
    pub fn saying(text: impl Into<String>) -> Self {
        Self { parts: vec![text.into()], ..Self::default() }
    }

    pub fn of_error(error: &anyhow::Error) -> Self {
        let mut note = Self::default();
        note.fail(format!("{error:#}"));
        note
    }

    pub fn add(&mut self, text: impl Into<String>) {
        self.parts.push(text.into());
    }

    /// Adds nothing for a count of zero.
    pub fn count(&mut self, count: usize, text: &str) {
        if count > 0 {
            self.add(format!("{count} {text}"));
        }
    }

    /// For words of a plugin or a server, which may repeat what they were given.
    pub fn add_quoting(&mut self, text: String, id: &impl ToString) {
        self.add(text);
        self.quotes.push(id.to_string());
    }

    /// An error's words may come from anywhere.
    pub fn fail(&mut self, text: String) {
        self.add(text);
        self.has_failed = true;
        self.may_quote_anything = true;
    }

    /// A plugin that failed may have been given more than the one input that its failure names.
    pub fn add_plugins(&mut self, activities: &BTreeMap<String, Activity>, remarks: Vec<String>) {
        self.parts.extend(remarks);
        self.may_quote_anything |= activities.values().any(|activity| activity.failures > 0);
    }

    pub fn or_else(self, text: &str) -> Self {
        if self.parts.is_empty() { Self::saying(text) } else { self }
    }

    pub fn write_into(self, run: &mut Run) {
        run.state = if self.has_failed { RunState::Failed } else { RunState::Done };
        run.note = self.parts.join("; ");
        run.quotes = (!self.may_quote_anything).then_some(self.quotes);
    }
}
