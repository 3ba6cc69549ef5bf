//! All that one call of a plugin can reach, and the record of what it asked for.

use std::collections::{BTreeMap, VecDeque};

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::configured::Capabilities;
use super::limits::{MemoryBudget, Timer};
use super::services::LiveServices;
use super::wasi::{Log, Wasi};
use super::wit::Refusal;
use crate::config::{self, Grant};
use crate::model::{Time, digest};

const MOST_ANSWERS: usize = 10_000;
const MOST_ANSWER_BYTES: usize = 64 << 20;

/// What a call takes from outside, besides its input and the host's answers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CallContext {
    pub plugin: String,
    /// Stored journals have it under this key.
    #[serde(rename = "terms")]
    pub capabilities: Capabilities,
    pub at: Time,
    pub seed: u64,
}

impl CallContext {
    pub fn now(plugin: &str, capabilities: Capabilities) -> Self {
        Self {
            plugin: plugin.into(),
            capabilities,
            at: chrono::Utc::now(),
            seed: uuid::Uuid::new_v4().as_u64_pair().0,
        }
    }
}

/// Each with the digest of its request.
pub(super) type Answers = Vec<(String, Box<RawValue>)>;

/// Where episodes and models' replies come from.
pub(super) enum AnswerSource {
    Live(LiveServices),
    Recorded(BTreeMap<String, VecDeque<Box<RawValue>>>),
}

impl From<Answers> for AnswerSource {
    fn from(answers: Answers) -> Self {
        let mut recorded = BTreeMap::<_, VecDeque<_>>::new();
        answers
            .into_iter()
            .for_each(|(request, answer)| recorded.entry(request).or_default().push_back(answer));
        Self::Recorded(recorded)
    }
}

pub(super) struct Host {
    pub context: CallContext,
    pub answer_source: AnswerSource,
    pub answers: Answers,
    answer_bytes: usize,
    pub log: Log,
    pub random: StdRng,
    pub timer: Timer,
    pub memory: MemoryBudget,
    pub wasi: Wasi,
}

impl Host {
    pub fn new(context: CallContext, answer_source: AnswerSource, limits: &config::Plugins) -> Self {
        let mut random = StdRng::seed_from_u64(context.seed);
        let log = Log::new(if context.capabilities.grants.contains(&Grant::Log) {
            limits.log_limit_kib.get()
        } else {
            0
        });
        Self {
            wasi: Wasi::new(context.at, &mut random, &log),
            context,
            answer_source,
            answers: Vec::new(),
            answer_bytes: 0,
            log,
            random,
            timer: Timer::new(limits),
            memory: MemoryBudget::new(limits),
        }
    }

    pub fn require(&self, grant: Grant) -> Result<(), Refusal> {
        let CallContext { plugin, capabilities, .. } = &self.context;
        let refusal =
            || Refusal::NotGranted(format!("add \"{grant}\" to plugin.{plugin}.grants in the config"));
        capabilities.grants.contains(&grant).then_some(()).ok_or_else(refusal)
    }

    pub fn require_role(&self, role: &str) -> Result<(), Refusal> {
        let CallContext { plugin, capabilities, .. } = &self.context;
        let refusal = || Refusal::NotGranted(format!("add {role:?} to plugin.{plugin}.roles in the config"));
        capabilities.roles.contains(role).then_some(()).ok_or_else(refusal)
    }

    /// None in a replay.
    pub fn services(&mut self) -> Result<Option<&mut LiveServices>, Refusal> {
        if self.answers.len() >= MOST_ANSWERS || self.answer_bytes >= MOST_ANSWER_BYTES {
            return Err(Refusal::BadRequest(format!(
                "one call may make {MOST_ANSWERS} requests, for {} MiB in all; ask for less",
                MOST_ANSWER_BYTES >> 20
            )));
        }
        Ok(match &mut self.answer_source {
            AnswerSource::Live(services) => Some(services),
            AnswerSource::Recorded(_) => None,
        })
    }

    /// Records a live answer. With none, gives the one that was recorded for this request.
    pub fn answer<T: Serialize + DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        live: Option<Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let request = digest(request);
        let recorded = || {
            let AnswerSource::Recorded(recorded) = &mut self.answer_source else { return None };
            serde_json::from_str(recorded.get_mut(&request)?.pop_front()?.get()).ok()
        };
        let missing = || Err(Refusal::Unavailable("a replay or a case has no answer to this request".into()));
        let answer = live.or_else(recorded).unwrap_or_else(missing);
        let written = to_raw_value(&answer).expect("our records are valid JSON");
        self.answer_bytes += written.get().len();
        self.answers.push((request, written));
        answer
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.view()
    }
}
