//! Answers a step from what was learnt.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use outrigger_plugin::{Message, ToolCall};
use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::browser::{Browser, Step};
use crate::{page, template};

#[derive(Default, Serialize, Deserialize)]
pub struct Site {
    pub tools: BTreeSet<String>,
    /// By a key's digest: one of `results`, or none where the traces disagree.
    pub steps: BTreeMap<u64, Option<usize>>,
    pub results: Vec<Learnt>,
    /// Whether handles start with their document's number.
    pub numbers_documents: bool,
    /// The results' templates, end to end.
    #[serde(skip)]
    pub texts: String,
}

#[derive(Serialize, Deserialize)]
pub struct Learnt {
    pub text: Range<usize>,
    /// Whether the protocol marked it as an error.
    pub is_marked: bool,
}

impl Site {
    /// One line of JSON, and then the texts, which no action need parse.
    pub fn write(&self) -> serde_json::Result<Vec<u8>> {
        Ok(format!("{}\n{}", serde_json::to_string(self)?, self.texts).into())
    }

    pub fn read(bytes: Vec<u8>) -> Option<Self> {
        let mut texts = String::from_utf8(bytes).ok()?;
        let site = serde_json::from_str(texts.drain(..=texts.find('\n')?).as_str()).ok()?;
        Some(Self { texts, ..site })
    }

    /// Takes the step, or else says why it cannot.
    pub fn answer(
        &self,
        browser: &mut Browser,
        planted: &[(Step, &Message)],
        call: &ToolCall,
    ) -> Result<Message, &'static str> {
        if !self.tools.contains(&call.name) {
            return Err("it is no browsing tool of the traffic's");
        }
        let action =
            Action::of(call, browser.elements.as_ref()).ok_or("it cannot tell which element is meant")?;
        let step = browser.step(&action);
        let (mut text, is_error) = as_planted(&step, planted).map_or_else(|| self.as_learnt(&step), Ok)?;
        browser.take(&action, &text);
        if let Some(number) = browser.document.filter(|_| self.numbers_documents) {
            text = page::as_document(&text, number);
        }
        browser.see(&text);
        Ok(Message { is_error, ..Message::result(call, text) })
    }

    fn as_learnt(&self, step: &Step) -> Result<(String, bool), &'static str> {
        let found =
            step.keys.iter().find_map(|key| self.steps.get(&key.digest)).ok_or("no trace took this step")?;
        let learnt = found.and_then(|at| self.results.get(at)).ok_or("the traces disagree on this step")?;
        let text = self
            .texts
            .get(learnt.text.clone())
            .and_then(|it| template::fill(it, &step.fillings(true, false)));
        Ok((text.ok_or("its result repeats a text that was not typed")?, learnt.is_marked))
    }
}

/// The planted calls are a trace of the task's own, which overrules the traffic's.
fn as_planted(step: &Step, planted: &[(Step, &Message)]) -> Option<(String, bool)> {
    let (_, result) = step.keys.iter().filter(|key| !key.is_general).find_map(|key| {
        let is_same = |other: &Step| other.keys.iter().any(|it| it.digest == key.digest);
        planted.iter().find(|(other, _)| is_same(other))
    })?;
    Some((result.text.clone(), result.is_error))
}
