//! The plugins as they stood when one run or request began, and what came of its calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Context;

use super::catalog::Tables;
use super::fault::Fault;
use super::functions::Function;
use super::host::{AnswerSource, CallContext, Host};
use super::journal::{self, Entry};
use super::sandbox::Compiled;
use super::services::LiveServices;
use super::{Plugin, Plugins};
use crate::model::{Activity, Export, LookUps, RunId};
use crate::store::{self, JournalWriter, Record, StoreError};
use crate::sync::lock;

#[derive(Debug, thiserror::Error)]
#[error("plugin {plugin} {fault}")]
pub struct PluginError {
    plugin: String,
    fault: Fault,
}

/// What a call is about.
pub(super) struct CallTopic {
    pub subject: String,
    pub about: Vec<String>,
    /// None for all that have qualified.
    pub judges: Option<Vec<String>>,
    /// Whether a failure counts towards setting the plugin aside.
    pub counts: bool,
    /// Of the plugin's random numbers. None for a fresh one.
    pub seed: Option<u64>,
}

impl CallTopic {
    pub fn new(subject: impl ToString, about: impl IntoIterator<Item = String>) -> Self {
        let subject = subject.to_string();
        let mut about = BTreeSet::from_iter(about);
        about.insert(subject.clone());
        Self { subject, about: about.into_iter().collect(), judges: None, counts: true, seed: None }
    }
}

pub struct Session<'a> {
    pub(super) plugins: &'a Plugins,
    tables: Arc<Tables>,
    pub(super) catalog: Vec<Plugin>,
    /// The names of the judges that had qualified.
    pub(super) qualified: Vec<String>,
    journal: Option<JournalWriter>,
    state: Mutex<SessionState>,
}

#[derive(Default)]
struct SessionState {
    /// By hash.
    loaded: BTreeMap<String, Result<Arc<Compiled>, Fault>>,
    /// These three are by name.
    activity: BTreeMap<String, Activity>,
    spent: BTreeMap<String, String>,
    set_aside: BTreeSet<String>,
    calls_cut_short: usize,
    first_failure: Option<String>,
    machine_fault: Option<String>,
}

impl Plugins {
    /// A run's calls are journalled.
    pub fn session(&self, run: Option<&RunId>) -> store::Result<Session<'_>> {
        let tables = self.tables();
        let mut catalog = self.catalog(&tables)?;
        catalog.retain(|plugin| plugin.is_enabled);
        let journal = run.map(|run| self.store.start_journal(run, self.config.retention.max_bytes()));
        let mut state = SessionState::default();
        for plugin in &catalog {
            state.set_aside.extend(self.health.set_aside(plugin)?.map(|aside| aside.name));
        }
        let session =
            Session { plugins: self, tables, catalog, qualified: Vec::new(), journal, state: state.into() };
        let qualified = session.qualified_judges()?.into_iter().map(|judge| judge.name).collect();
        Ok(Session { qualified, ..session })
    }

    /// A session of one component alone, which is not added.
    pub fn session_of_component(&self, name: &str, bytes: &[u8]) -> anyhow::Result<Session<'_>> {
        let plugin = self.uncatalogued(name, bytes)?;
        let loaded = [(plugin.reference.hash.clone(), Ok(self.load(&plugin.reference.hash)?))].into();
        let state = SessionState { loaded, ..SessionState::default() }.into();
        Ok(Session { catalog: vec![plugin], state, ..self.session(None)? })
    }
}

impl Session<'_> {
    pub fn all_with(&self, export: Export) -> Vec<&Plugin> {
        self.catalog.iter().filter(|plugin| plugin.exports.contains(&export)).collect()
    }

    /// The last plugin with this export, so that the operator's replaces the built-in one.
    pub fn with(&self, export: Export) -> anyhow::Result<&Plugin> {
        self.all_with(export)
            .pop()
            .with_context(|| format!("no plugin exports `{export}`; enable or add one"))
    }

    /// Whether the config names this plugin, and it cannot be loaded for now.
    pub fn is_unloadable(&self, name: &str) -> bool {
        self.catalog.iter().any(|plugin| plugin.reference.name == name && plugin.fault.is_some())
    }

    pub fn is_set_aside(&self, plugin: &Plugin) -> bool {
        lock(&self.state).set_aside.contains(&plugin.reference.name)
    }

    /// Whether the plugin has been refused a model for want of budget, or the machine has failed it.
    pub fn is_spent(&self, plugin: &Plugin) -> bool {
        let state = lock(&self.state);
        state.spent.contains_key(&plugin.reference.name) || state.machine_fault.is_some()
    }

    /// By a spent budget or an outage, which say nothing of a plugin, a judge or an episode.
    pub fn calls_cut_short(&self) -> usize {
        lock(&self.state).calls_cut_short
    }

    /// With those cut short.
    pub fn failed_calls(&self) -> usize {
        let state = lock(&self.state);
        state.calls_cut_short + state.activity.values().map(|activity| activity.failures).sum::<usize>()
    }

    /// Why the config's plugin tables were not reloaded.
    pub fn config_fault(&self) -> Option<String> {
        self.tables.fault.clone()
    }

    pub fn is_any_spent(&self) -> bool {
        let state = lock(&self.state);
        !state.spent.is_empty() || state.machine_fault.is_some()
    }

    /// Gives each plugin's activity, and all that the run's note should add.
    pub fn finish(&self) -> (BTreeMap<String, Activity>, Vec<String>) {
        let mut state = std::mem::take(&mut *lock(&self.state));
        let mut remarks = Vec::from_iter(self.config_fault());
        for Plugin { reference, fault, .. } in &self.catalog {
            remarks.extend(
                fault.as_ref().map(|fault| format!("plugin {} cannot be loaded: {fault}", reference.name)),
            );
        }
        remarks.extend(state.set_aside.iter().map(|name| format!("plugin {name} is set aside")));
        remarks.extend(
            state.spent.iter().map(|(name, why)| format!("plugin {name} was refused a model: {why}")),
        );
        remarks.extend(
            state.machine_fault.take().map(|why| format!("some work is left for the next run: {why}")),
        );
        let unwritten = self.journal.as_ref().and_then(|journal| journal.finish().err());
        remarks.extend(unwritten.map(|error| format!("the journal is incomplete: {error}")));
        let failures: usize = state.activity.values().map(|activity| activity.failures).sum();
        remarks.extend(
            state.first_failure.map(|first| format!("{failures} plugin calls failed, first on {first}")),
        );
        (state.activity, remarks)
    }

    /// Also gives what the plugin logged.
    pub(super) async fn call<F: Function>(
        &self,
        plugin: &Plugin,
        input: &F,
        topic: CallTopic,
    ) -> (Result<F::Output, PluginError>, String) {
        let name = &plugin.reference.name;
        let blame = |fault| PluginError { plugin: name.clone(), fault };
        if self.is_set_aside(plugin) {
            return (Err(blame(Fault::SetAside)), String::new());
        }
        let compiled = match self.load(plugin) {
            Ok(compiled) => compiled,
            Err(fault) => {
                self.count_call(plugin, &topic, Some(&fault), 0.0);
                return (Err(blame(fault)), String::new());
            }
        };
        let started = Instant::now();
        let limits = &self.tables.limits;
        let services = LiveServices {
            store: self.plugins.store.clone(),
            config: self.plugins.config.clone(),
            models: self.plugins.models.clone(),
            plugin: name.clone(),
            allowance: plugin.allowance,
            judges: topic.judges.as_ref().unwrap_or(&self.qualified).clone(),
            about: topic.about.clone(),
            spent: Default::default(),
            outage: Default::default(),
            store_fault: Default::default(),
        };
        let mut context = CallContext::now(name, plugin.capabilities.clone());
        context.seed = topic.seed.unwrap_or(context.seed);
        let host = Host::new(context, AnswerSource::Live(services), limits);
        let (result, Host { context, answer_source, answers, log, .. }) =
            input.run(&compiled, host, limits).await;
        let mut topic = topic;
        let mut result = result;
        let log = log.text();
        let output = journal::outcome(&result);
        if let AnswerSource::Live(LiveServices { about, spent, outage, store_fault, .. }) = answer_source {
            let unsaved = self.note_look_ups(&topic.about, &about[topic.about.len()..]).err();
            topic.about = about;
            let store_fault = store_fault.into_inner().or(unsaved.map(|error| error.to_string()));
            let cut = store_fault.map(Fault::Machine).or(outage.into_inner().map(Fault::Outage));
            let shortage = self.note_shortage(name, spent.into_inner(), cut);
            // A scorer can abstain. Any other result would pass for finished work.
            result = shortage.filter(|_| F::EXPORT != Export::Score).map_or(result, Err);
        }
        self.count_call(plugin, &topic, result.as_ref().err(), started.elapsed().as_secs_f64());
        if let Some(journal) = &self.journal {
            journal.append(
                &topic.about,
                &Entry {
                    about: topic.about.clone(),
                    subject: topic.subject,
                    hash: plugin.reference.hash.clone(),
                    export: F::EXPORT,
                    context,
                    input,
                    answers,
                    log: log.clone(),
                    output,
                },
            );
        }
        (result.map_err(blame), log)
    }

    /// So that `forget` finds what may quote the episodes that were `read`.
    fn note_look_ups(&self, about: &[String], read: &[String]) -> store::Result<()> {
        if read.is_empty() {
            return Ok(());
        }
        let store = &self.plugins.store;
        let _one_at_a_time = lock(&self.state);
        let mut look_ups = LookUps { about: about.into(), read: read.iter().cloned().collect() };
        look_ups.read.extend(store.get::<LookUps>(look_ups.key())?.into_iter().flat_map(|it| it.read));
        store.put(&look_ups)
    }

    fn note_shortage(&self, name: &str, spent: Option<String>, cut: Option<Fault>) -> Option<Fault> {
        let state = &mut *lock(&self.state);
        state.spent.extend(spent.clone().map(|why| (name.into(), why)));
        let shortage = spent.map(Fault::OverBudget).or(cut);
        state.calls_cut_short += usize::from(shortage.is_some());
        shortage
    }

    fn load(&self, plugin: &Plugin) -> Result<Arc<Compiled>, Fault> {
        let hash = &plugin.reference.hash;
        let blame = |error: anyhow::Error| match error.downcast_ref() {
            Some(StoreError::Disk(cause)) if cause.kind() != std::io::ErrorKind::NotFound => {
                Fault::Machine(format!("{error:#}"))
            }
            _ => Fault::Unloadable(format!("{error:#}")),
        };
        let load = || self.plugins.load(hash).map_err(blame);
        lock(&self.state).loaded.entry(hash.clone()).or_insert_with(load).clone()
    }

    fn count_call(&self, plugin: &Plugin, topic: &CallTopic, fault: Option<&Fault>, seconds: f64) {
        let name = &plugin.reference.name;
        let state = &mut *lock(&self.state);
        let activity = state.activity.entry(name.clone()).or_default();
        activity.calls += 1;
        activity.seconds += seconds;
        if let Some(Fault::OverBudget(_)) = fault {
            return;
        }
        if let Some(Fault::Machine(why)) = fault {
            state.calls_cut_short += 1;
            state.machine_fault.get_or_insert_with(|| why.clone());
            return;
        }
        if let Some(fault) = fault {
            activity.failures += 1;
            state.first_failure.get_or_insert_with(|| format!("{}: plugin {name} {fault}", topic.subject));
        }
        if topic.counts && self.plugins.health.record(plugin, fault, &topic.about) {
            state.set_aside.insert(name.clone());
        }
    }
}
