//! Attaches what a team learns later to a call or an episode.

use serde_json::{Value, json};

use super::Recorder;
use crate::model::{Call, CallId, DEFAULT_AGENT, Episode, EpisodeId, Feedback, FeedbackRequest, Message};
use crate::store::{self, Record, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum FeedbackError {
    #[error("{0}")]
    Invalid(&'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Recorder {
    /// Checks it, and redacts what would be stored of it.
    pub fn accept_feedback(&self, mut given: FeedbackRequest) -> Result<FeedbackRequest, FeedbackError> {
        if given.call.is_some() == given.episode.is_some() {
            return Err(FeedbackError::Invalid("feedback names either a `call` or an `episode`"));
        }
        if given.score.is_some_and(|score| !(0.0..=1.0).contains(&score)) {
            return Err(FeedbackError::Invalid(
                "the score is out of range; scale it to between 0 (bad) and 1 (good)",
            ));
        }
        if given.score.is_none() && given.correction.is_none() && given.outcome.is_none() {
            return Err(FeedbackError::Invalid("feedback needs a score, a correction or an outcome"));
        }
        let mut correction = given.correction.map(correction).transpose()?;
        let cleaner = self.redactor.cleaner(&[])?;
        cleaner.messages(correction.as_mut_slice());
        given.outcome.iter_mut().for_each(|outcome| cleaner.text(outcome));
        Ok(FeedbackRequest { correction: correction.map(|message| json!(message)), ..given })
    }

    /// It must have been accepted.
    pub fn give_feedback(&self, given: &FeedbackRequest) -> Result<Feedback, FeedbackError> {
        let (episode, call) = self.subject(given)?;
        let correction = given.correction.clone().map(correction).transpose()?;
        let outcome = given.outcome.clone();
        let mut feedback =
            Feedback { episode, call, score: given.score, correction, outcome, at: chrono::Utc::now() };
        if let Some(earlier) = self.store.get::<Feedback>(feedback.key())? {
            feedback.score = feedback.score.or(earlier.score);
            feedback.correction = feedback.correction.or(earlier.correction);
        }
        self.store.put(&feedback)?;
        self.store.flush()?;
        Ok(feedback)
    }

    /// The agent's episodes of this name: an id, a label, or an imported chat's own id, which can repeat.
    pub fn episodes_named(&self, name: &str, agent: Option<&str>) -> store::Result<Vec<Episode>> {
        let archive = self.store.archive();
        let agent = agent.unwrap_or(DEFAULT_AGENT);
        if let Some(episode) = archive.get(EpisodeId::labelled(agent, name))?.or(archive.get(name)?) {
            return Ok(vec![episode]);
        }
        let is_other =
            |episode: &Episode| episode.agent != agent || episode.external_id.as_deref() != Some(name);
        archive.all().filter(|episode| !episode.as_ref().is_ok_and(is_other)).collect()
    }

    /// The longest, where a name repeats.
    pub fn episode_named(&self, name: &str, agent: Option<&str>) -> store::Result<Episode> {
        let longest = self.episodes_named(name, agent)?.into_iter().max_by_key(|episode| episode.calls);
        longest.ok_or_else(|| StoreError::Missing { kind: Episode::TABLE, key: name.into() })
    }

    fn subject(&self, given: &FeedbackRequest) -> store::Result<(EpisodeId, Option<CallId>)> {
        match &given.call {
            Some(call) => self.store.archive().require(call).map(|call: Call| (call.episode, Some(call.id))),
            None => Ok((
                self.episode_named(given.episode.as_deref().unwrap_or_default(), given.agent.as_deref())?.id,
                None,
            )),
        }
    }
}

fn correction(given: Value) -> Result<Message, FeedbackError> {
    let message = match given {
        Value::String(text) => Some(Message::assistant(text, Vec::new())),
        Value::Object(mut fields) => {
            fields.entry("role").or_insert("assistant".into());
            serde_json::from_value(fields.into()).ok()
        }
        _ => None,
    };
    let says_something = |message: &Message| !message.text().is_empty() || !message.tool_calls.is_empty();
    let message = message.filter(|message| message.is_assistant() && says_something(message));
    message.ok_or(FeedbackError::Invalid(
        "a correction is the wanted reply's text, or an assistant message with `content` or `tool_calls`",
    ))
}
