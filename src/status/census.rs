//! All that takes a pass over every episode or task. A large store is counted ahead of the asking.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::outlook::{Outlook, outlooks};
use super::usage::UsageReport;
use crate::config::Config;
use crate::model::*;
use crate::store::{Result, Store};
use crate::sync::lock;
use crate::{plugin, stats};

/// A store with no more calls than this is counted at each request.
const SMALL_CALLS: usize = 5000;
const LOOK_EVERY: Duration = Duration::from_secs(1);
const COUNT_EVERY: Duration = Duration::from_mins(1);
/// The rest between two counts, in times the last one's duration: as a rule, and after a job or a person has changed something.
const USUAL_REST: u32 = 60;
const LEAST_REST: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EpisodeState {
    /// Its label says so, or else its failure score is above a half
    Failed,
    /// The same, below a half
    Good,
    /// Nothing settles it
    Unknown,
    /// `mine` has not read it
    Unmined,
}

impl EpisodeState {
    pub fn of(mined: Option<&Mined>, label: Option<&Label>, fit: Option<&Fit>) -> Self {
        match label.map(|label| f64::from(label.failed)).or(mined.and_then(|it| it.best_score(fit))) {
            Some(score) if score > 0.5 => Self::Failed,
            Some(score) if score < 0.5 => Self::Good,
            _ if mined.is_some() => Self::Unknown,
            _ => Self::Unmined,
        }
    }
}

/// It holds no text, so that there can be one for each episode.
pub struct EpisodeCard {
    pub bits: u128,
    pub at: Time,
    pub agent: Arc<str>,
    pub calls: u32,
    pub is_imported: bool,
    pub is_mined: bool,
    pub state: EpisodeState,
    /// Whether it was sorted into failure modes, and those that it failed in.
    pub is_grouped: bool,
    pub modes: Box<[u128]>,
}

pub struct TaskCard {
    pub id: TaskId,
    pub agent: String,
    pub rubric: Option<RubricId>,
    pub is_variant: bool,
    pub band: Option<Band>,
    pub pass_rate: Option<f64>,
}

#[derive(Default)]
pub struct Census {
    pub at: Time,
    /// Newest first, and then by falling id.
    pub episodes: Vec<EpisodeCard>,
    pub agents: Vec<Arc<str>>,
    pub mined: usize,
    /// Closed episodes that `mine` has not read.
    pub awaiting_mining: usize,
    /// Of the recorded calls.
    pub last_call_at: Option<Time>,
    /// Unlabelled episodes that are in doubt, each with its agent. Training ones come first, as more follows
    /// from them, and sources take turns.
    pub doubts: Vec<(EpisodeId, Arc<str>)>,
    pub tasks: Vec<TaskCard>,
    pub training_tasks: usize,
    /// Of the training tasks: those that `calibrate` has not sampled, and those that name no model to sample.
    pub uncalibrated: usize,
    pub without_model: usize,
    pub judged_failure_rate: Option<Estimate>,
    pub judged_failure_rates_by_agent: BTreeMap<String, Estimate>,
    pub outlooks: Vec<Outlook>,
}

impl Census {
    pub fn count(&self, state: EpisodeState) -> usize {
        self.episodes.iter().filter(|card| card.state == state).count()
    }

    /// Those with an episode or a task.
    pub fn all_agents(&self) -> BTreeSet<&str> {
        self.agents.iter().map(|it| &**it).chain(self.tasks.iter().map(|it| it.agent.as_str())).collect()
    }

    pub fn in_band(&self, band: Band) -> usize {
        self.tasks.iter().filter(|card| card.band == Some(band)).count()
    }

    fn take(store: &Store, config: &Config) -> Result<Self> {
        let at = chrono::Utc::now();
        let mut census = Self {
            at,
            judged_failure_rate: crate::mine::judged_failure_rate(store)?,
            judged_failure_rates_by_agent: crate::mine::judged_failure_rates_by_agent(store)?,
            outlooks: outlooks(store, config.gate.max_uses.get(), at)?,
            ..Self::default()
        };
        census.count_episodes(store, config.episodes.quiet)?;
        for task in store.current_tasks()? {
            let task = task?;
            let rubric = task.drafted_rubric().cloned();
            let Task { id, side, setup, variant, .. } = task;
            let calibration = store.get::<Calibration>(&id)?;
            census.training_tasks += usize::from(side.split == Split::Train);
            if side.split == Split::Train && calibration.is_none() {
                *if setup.model.is_some() { &mut census.uncalibrated } else { &mut census.without_model } +=
                    1;
            }
            let rewards = Vec::from_iter(calibration.iter().flat_map(|it| &it.rewards).flatten().copied());
            census.tasks.push(TaskCard {
                id,
                agent: setup.agent,
                rubric,
                is_variant: variant.is_some(),
                band: calibration.map(|it| it.band),
                pass_rate: stats::mean(&rewards),
            });
        }
        Ok(census)
    }

    fn count_episodes(&mut self, store: &Store, quiet: Duration) -> Result<()> {
        let labels = store.all().map(|it| it.map(|label: Label| (label.episode.bits(), label)));
        let labels = labels.collect::<Result<HashMap<_, _>>>()?;
        let fits = store.fits()?;
        let mut agents = BTreeMap::<String, Arc<str>>::new();
        let mut doubts = Vec::new();
        for episode in store.archive().all::<Episode>() {
            let Episode { id, agent, calls, last_call_at, .. } = episode?;
            let mined = store.get::<Mined>(&id)?;
            let label = labels.get(&id.bits());
            let is_open = last_call_at.is_some_and(|at| (self.at - at).to_std().unwrap_or_default() < quiet);
            self.mined += usize::from(mined.is_some());
            self.awaiting_mining += usize::from(mined.is_none() && !is_open);
            self.last_call_at = self.last_call_at.max(last_call_at);
            let grouped = store.get::<Grouped>(&id)?;
            let failures = grouped.iter().flat_map(|it| &it.assignments).filter(|it| it.failed);
            let card = EpisodeCard {
                bits: id.bits(),
                at: last_call_at.or(mined.as_ref().map(|it| it.at)).unwrap_or_default(),
                state: EpisodeState::of(mined.as_ref(), label, fits.get(&agent)),
                agent: agents.entry(agent).or_insert_with_key(|name| name.as_str().into()).clone(),
                calls,
                is_imported: last_call_at.is_none(),
                is_mined: mined.is_some(),
                is_grouped: grouped.is_some(),
                modes: failures.map(|it| it.mode.bits()).collect(),
            };
            let doubted = mined.filter(|it| it.doubt.is_some() && label.is_none());
            doubts.extend(doubted.map(|it| {
                (
                    it.side.split == Split::HeldOut,
                    Reverse(card.at),
                    it.side.split_key,
                    (id, card.agent.clone()),
                )
            }));
            self.episodes.push(card);
        }
        self.episodes.sort_unstable_by_key(|card| Reverse((card.at, card.bits)));
        doubts.sort();
        self.doubts = stats::in_turns(doubts.into_iter().map(|(_, _, source, doubt)| (source, doubt)));
        self.agents = agents.into_values().collect();
        Ok(())
    }
}

pub struct Counter {
    store: Store,
    config: Arc<Config>,
    latest: Mutex<Option<Arc<Census>>>,
    /// Held during a count of a large store, so that there is one at a time.
    counting: Mutex<()>,
    is_outdated: AtomicBool,
    /// The last count of the calls, and until when it serves.
    usage: Mutex<Option<(Arc<UsageReport>, Instant)>>,
}

impl Counter {
    pub fn new(store: Store, config: Arc<Config>) -> Self {
        Self {
            store,
            config,
            latest: Mutex::default(),
            counting: Mutex::default(),
            is_outdated: AtomicBool::default(),
            usage: Mutex::default(),
        }
    }

    /// Brings the next count forward, after a change that no job made.
    pub fn outdate(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    pub fn census(&self) -> Result<Arc<Census>> {
        if self.is_small() {
            return Census::take(&self.store, &self.config).map(Arc::new);
        }
        let latest = || lock(&self.latest).clone();
        if let Some(census) = latest() {
            return Ok(census);
        }
        let _counting = lock(&self.counting);
        latest().map_or_else(|| self.recount(), Ok)
    }

    /// Counts now, however long that takes.
    pub fn fresh_census(&self) -> Result<Arc<Census>> {
        let _counting = lock(&self.counting);
        self.recount()
    }

    /// It reads every call, so it is counted only when somebody asks, and a large store's count is kept a while.
    pub fn usage(&self) -> Result<Arc<UsageReport>> {
        let mut last = lock(&self.usage);
        if let Some((report, _)) =
            last.as_ref().filter(|(_, until)| Instant::now() < *until && !self.is_small())
        {
            return Ok(report.clone());
        }
        let started = Instant::now();
        let report = Arc::new(UsageReport::count(&self.store, &self.config)?);
        *last = Some((report.clone(), Instant::now() + COUNT_EVERY.max(USUAL_REST * started.elapsed())));
        Ok(report)
    }

    /// Keeps a large store's census fresh, for ever.
    pub async fn keep_counting(self: Arc<Self>) {
        let mut last: Option<(Instant, Duration, Option<Time>)> = None;
        loop {
            let counter = self.clone();
            let work = move || {
                let ran_at = last_run_end(&counter.store)?;
                let is_due = last.is_none_or(|(ended, took, seen)| {
                    ended.elapsed()
                        >= if seen == ran_at && !counter.is_outdated.load(Ordering::Relaxed) {
                            COUNT_EVERY.max(USUAL_REST * took)
                        } else {
                            LEAST_REST * took
                        }
                });
                if !is_due || counter.is_small() {
                    return Ok(last);
                }
                let _counting = lock(&counter.counting);
                let started = Instant::now();
                plugin::in_background(|| counter.recount())??;
                anyhow::Ok(Some((Instant::now(), started.elapsed(), ran_at)))
            };
            match tokio::task::spawn_blocking(work).await.map_err(Into::into).flatten() {
                Ok(counted) => last = counted,
                Err(error) => {
                    tracing::warn!("cannot count the episodes: {error:#}");
                    tokio::time::sleep(COUNT_EVERY).await;
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn is_small(&self) -> bool {
        self.store.archive().count::<Call>() <= SMALL_CALLS
    }

    fn recount(&self) -> Result<Arc<Census>> {
        self.is_outdated.store(false, Ordering::Relaxed);
        let census = Census::take(&self.store, &self.config).map(Arc::new);
        // After a failure, the next request meets it too, and is not given old figures.
        *lock(&self.latest) = census.as_ref().ok().cloned();
        census
    }
}

pub(super) fn last_run_end(store: &Store) -> Result<Option<Time>> {
    Ok(store.last_runs()?.into_values().filter_map(|run| run.finished_at).max())
}
