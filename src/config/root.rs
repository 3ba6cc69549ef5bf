//! The whole config, and the look-ups that span its tables.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;

use super::data::{Episodes, Retention};
use super::learning::{Anchors, Audit, Calibrate, Curate, Pilots, Simulate, Train};
use super::review::{Review, Webhook};
use super::routes::{AgentTable, UpstreamTable};
use super::rules::RuleTable;
use super::tools::Tools;
use super::{
    Adapters, CronLine, Documents, Fleet, FleetRole, Gate, Judges, Llm, Model, Plugin, Plugins, Privacy,
    Program, RedTeam, Release, Repository, Rollouts, Sandbox, Split, TimeZone, Token, Upstream,
};
use crate::model::{Job, StandingRule};

/// By variable.
pub type Overrides = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where it was read from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    #[serde(skip)]
    pub overrides: Overrides,
    pub upstream: Option<Upstream>,
    pub listen: Option<SocketAddr>,
    pub allowed_origins: Vec<url::Url>,
    pub admin_listen: Option<SocketAddr>,
    pub tokens: BTreeMap<String, Token>,
    pub fleet: Option<Fleet>,
    pub upstreams: BTreeMap<String, UpstreamTable>,
    pub agents: BTreeMap<String, AgentTable>,
    pub episodes: Episodes,
    pub retention: Retention,
    pub privacy: Privacy,
    /// The score that each named outcome stands for.
    pub outcomes: BTreeMap<String, f64>,
    pub split: Split,
    pub plugins: Plugins,
    pub plugin: BTreeMap<String, Plugin>,
    pub llm: Llm,
    pub models: BTreeMap<String, Model>,
    pub rules: BTreeMap<String, RuleTable>,
    pub tools: Tools,
    pub judges: Judges,
    pub audit: Audit,
    pub simulate: Simulate,
    pub sandboxes: BTreeMap<String, Sandbox>,
    pub programs: BTreeMap<String, Program>,
    pub documents: BTreeMap<String, Documents>,
    pub repositories: BTreeMap<String, Repository>,
    pub rollouts: Rollouts,
    pub calibrate: Calibrate,
    pub anchors: Anchors,
    pub curate: Curate,
    pub train: Train,
    pub pilots: Pilots,
    pub red_team: RedTeam,
    pub gate: Gate,
    pub release: Release,
    pub adapters: Adapters,
    pub review: Review,
    pub webhook: Webhook,
    /// Of the schedule.
    pub time_zone: TimeZone,
    pub schedule: BTreeMap<Job, CronLine>,
}

impl Config {
    pub fn rules_of(&self, agent: &str) -> Vec<StandingRule> {
        let applies =
            |table: &RuleTable| table.agents.is_empty() || table.agents.iter().any(|it| it == agent);
        let rule = |(name, table): (&String, &RuleTable)| StandingRule {
            name: name.clone(),
            text: table.text.clone(),
            check: table.checks().next(),
        };
        self.rules.iter().filter(|(_, table)| applies(table)).map(rule).collect()
    }

    pub fn rules_without_checks(&self) -> impl Iterator<Item = &String> {
        self.rules.iter().filter(|(_, table)| table.checks().next().is_none()).map(|(name, _)| name)
    }

    /// Its name.
    pub fn sandbox_of(&self, agent: &str) -> Option<&String> {
        self.sandboxes.iter().find(|(_, sandbox)| sandbox.agent == agent).map(|(name, _)| name)
    }

    /// Its name.
    pub fn gate_program_of(&self, agent: &str) -> Option<&String> {
        self.programs
            .iter()
            .find(|(_, program)| program.gates && program.agent == agent)
            .map(|(name, _)| name)
    }

    /// Whether it ships its calls to a learner.
    pub fn is_fleet_sidecar(&self) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| fleet.role != FleetRole::Learner)
    }

    /// For the server at `url`, which may have a table of its own. Only the default upstream has the replicas
    /// of `[adapters]`.
    pub fn adapters_for(&self, url: &Upstream, own: Option<&Adapters>) -> Adapters {
        let inherited = || Adapters {
            replicas: Vec::new(),
            replica_service: None,
            couriers: false,
            ..self.adapters.clone()
        };
        let mut adapters = own.cloned().unwrap_or_else(inherited);
        // So that it routes nothing to a checkpoint that it has not yet delivered.
        if self.fleet.as_ref().is_some_and(|fleet| fleet.role == FleetRole::Courier) {
            adapters.replicas = vec![url.clone()];
            adapters.replica_service = None;
            adapters.couriers = false;
        }
        adapters
    }

    /// Of the upstream with this name, or the default one.
    pub fn has_replicas(&self, name: Option<&str>) -> bool {
        let named = |name| self.upstreams.get(name).map(|it| (&it.url, it.adapters.as_ref()));
        let server = name.map_or(self.upstream.as_ref().map(|url| (url, Some(&self.adapters))), named);
        server.is_some_and(|(url, own)| self.adapters_for(url, own).has_replicas())
    }
}
