//! What a run's journal holds of each call: enough to make it again with no store and no model.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Plugins;
use super::fault::Fault;
use super::host::{Answers, CallContext};
use crate::model::{Export, RunId};

const MOST_LOG_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry<Input = Box<RawValue>> {
    /// The ids of all that it may quote, by which it is erased.
    pub about: Vec<String>,
    /// The one id that people know the call by.
    pub subject: String,
    pub hash: String,
    pub export: Export,
    /// Stored journals have it under this key.
    #[serde(rename = "occasion")]
    pub context: CallContext,
    pub input: Input,
    pub answers: Answers,
    pub log: String,
    pub output: Outcome,
}

pub(super) type Outcome = Result<Value, String>;

pub(super) fn outcome(result: &Result<impl Serialize, Fault>) -> Outcome {
    result.as_ref().map(|output| serde_json::json!(output)).map_err(Fault::to_string)
}

/// A call that logged something, or failed.
#[derive(Serialize, Deserialize)]
pub struct Logged {
    pub plugin: String,
    pub export: Export,
    pub subject: String,
    pub log: String,
    pub error: Option<String>,
}

impl Plugins {
    /// The run's first 16 MiB of logs and errors.
    pub fn logs(&self, run: &RunId) -> anyhow::Result<Vec<Logged>> {
        let mut logs = Vec::new();
        let mut bytes = 0;
        for entry in self.entries(run)? {
            let Entry { context, export, subject, log, output, .. } = entry?;
            let error = output.err();
            bytes += log.len() + error.as_ref().map_or(0, String::len);
            if !log.is_empty() || error.is_some() {
                logs.push(Logged { plugin: context.plugin, export, subject, log, error });
            }
            if bytes > MOST_LOG_BYTES {
                break;
            }
        }
        Ok(logs)
    }

    pub(super) fn entries(
        &self,
        run: &RunId,
    ) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Entry>> + use<>> {
        let lines = self.store.journal(run)?;
        let lines = lines.with_context(|| {
            format!("{run} has no journal: it called no plugin, or its journal has expired")
        })?;
        Ok(lines.map(|line| Ok(serde_json::from_slice(&line?)?)))
    }
}
