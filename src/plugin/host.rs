//! All that one call of a plugin can reach, and the record of what it asked for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::sandbox::{Fault, MemoryBudget};
use super::services::Services;
use super::wasi::{Log, Wasi};
use super::wit::Refusal;
use crate::config::{self, Grant};
use crate::model::{Time, digest};
use crate::sync::lock;

const MOST_ANSWERS: usize = 10_000;
const MOST_ANSWER_BYTES: usize = 64 << 20;

/// What the config allows a plugin, and tells it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    pub grants: BTreeSet<Grant>,
    pub roles: BTreeSet<String>,
    /// Empty unless they are granted.
    pub settings: BTreeMap<String, String>,
}

/// What a call takes from outside, besides its input and the host's answers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Occasion {
    pub plugin: String,
    pub terms: Terms,
    pub at: Time,
    pub seed: u64,
}

impl Occasion {
    pub fn now(plugin: &str, terms: Terms) -> Self {
        Self {
            plugin: plugin.into(),
            terms,
            at: chrono::Utc::now(),
            seed: uuid::Uuid::new_v4().as_u64_pair().0,
        }
    }
}

/// Each with the digest of its request.
pub(super) type Answers = Vec<(String, Box<RawValue>)>;

/// Where episodes and models' replies come from.
pub(super) enum Backing {
    Live(Services),
    Recorded(BTreeMap<String, VecDeque<Box<RawValue>>>),
}

impl From<Answers> for Backing {
    fn from(answers: Answers) -> Self {
        let mut recorded = BTreeMap::<_, VecDeque<_>>::new();
        answers
            .into_iter()
            .for_each(|(request, answer)| recorded.entry(request).or_default().push_back(answer));
        Self::Recorded(recorded)
    }
}

pub(super) struct Host {
    pub occasion: Occasion,
    pub backing: Backing,
    pub answers: Answers,
    answer_bytes: usize,
    pub log: Log,
    pub random: StdRng,
    pub timer: Timer,
    pub memory: MemoryBudget,
    pub wasi: Wasi,
}

impl Host {
    pub fn new(occasion: Occasion, backing: Backing, limits: &config::Plugins) -> Self {
        let mut random = StdRng::seed_from_u64(occasion.seed);
        let log = Log::new(if occasion.terms.grants.contains(&Grant::Log) {
            limits.log_limit_kib.get()
        } else {
            0
        });
        Self {
            wasi: Wasi::new(occasion.at, &mut random, &log),
            occasion,
            backing,
            answers: Vec::new(),
            answer_bytes: 0,
            log,
            random,
            timer: Timer::new(limits),
            memory: MemoryBudget::new(limits),
        }
    }

    pub fn require(&self, grant: Grant) -> Result<(), Refusal> {
        let Occasion { plugin, terms, .. } = &self.occasion;
        let refusal =
            || Refusal::NotGranted(format!("add \"{grant}\" to plugin.{plugin}.grants in the config"));
        terms.grants.contains(&grant).then_some(()).ok_or_else(refusal)
    }

    pub fn require_role(&self, role: &str) -> Result<(), Refusal> {
        let Occasion { plugin, terms, .. } = &self.occasion;
        let refusal = || Refusal::NotGranted(format!("add {role:?} to plugin.{plugin}.roles in the config"));
        terms.roles.contains(role).then_some(()).ok_or_else(refusal)
    }

    /// None in a replay.
    pub fn services(&mut self) -> Result<Option<&mut Services>, Refusal> {
        if self.answers.len() >= MOST_ANSWERS || self.answer_bytes >= MOST_ANSWER_BYTES {
            return Err(Refusal::BadRequest(format!(
                "one call may make {MOST_ANSWERS} requests, for {} MiB in all; ask for less",
                MOST_ANSWER_BYTES >> 20
            )));
        }
        Ok(match &mut self.backing {
            Backing::Live(services) => Some(services),
            Backing::Recorded(_) => None,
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
            let Backing::Recorded(recorded) = &mut self.backing else { return None };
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

/// Two budgets of time. One runs while the plugin waits for models, and the other at all other times.
#[derive(Clone)]
pub(super) struct Timer(Arc<Mutex<Times>>);

struct Times {
    /// Each is the time for running, then the time for waiting.
    limits: [Duration; 2],
    used: [Duration; 2],
    is_waiting: bool,
    since: Instant,
}

impl Timer {
    fn new(limits: &config::Plugins) -> Self {
        let limits = [limits.time_limit, limits.wait_limit];
        Self(Arc::new(Mutex::new(Times {
            limits,
            used: Default::default(),
            is_waiting: false,
            since: Instant::now(),
        })))
    }

    pub async fn waiting<T>(&self, work: impl Future<Output = T>) -> T {
        self.switch();
        let result = work.await;
        self.switch();
        result
    }

    fn switch(&self) {
        let times = &mut *lock(&self.0);
        times.used[usize::from(times.is_waiting)] += times.since.elapsed();
        times.is_waiting = !times.is_waiting;
        times.since = Instant::now();
    }

    pub fn expired(&self) -> Option<Fault> {
        let times = lock(&self.0);
        let index = usize::from(times.is_waiting);
        let fault = if times.is_waiting { Fault::Wait } else { Fault::Time };
        (times.used[index] + times.since.elapsed() > times.limits[index]).then(|| fault(times.limits[index]))
    }
}
