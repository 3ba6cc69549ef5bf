//! The TOML config. `docs/configuration.md` describes each key.

/// Declares one table of the config, with each key's default beside it.
macro_rules! table {
    ($(#[$derived:meta])* $name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr,)* }) => {
        $(#[$derived])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

mod cron_line;
mod data;
mod destinations;
mod fleet;
mod gate;
mod learning;
mod paths;
mod plugins;
mod reading;
mod release;
mod review;
mod rollouts;
mod rules;
mod sources;
mod tokens;
mod tools;
mod upstream;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
pub use cron_line::{CronLine, TimeZone};
pub use data::Privacy;
use data::{Episodes, Retention};
use destinations::{AgentTable, UpstreamTable};
pub use destinations::{Destination, Destinations, Server};
pub use fleet::{BucketUrl, Fleet, FleetRole};
pub use gate::{Gate, RedTeam};
use learning::{Audit, Calibrate, Curate, Pilots, Simulate, Train};
pub use learning::{FEW_USERS_ADVICE, Judges, Split, SplitBy};
pub use plugins::{Grant, Llm, Model, ModelProtocol, Money, Plugin, Plugins, Prices, check_plugin_name};
pub use reading::Overrides;
pub use release::{AdapterProtocol, Adapters, Release};
use review::{Review, Webhook};
pub use rollouts::{Program, Rollouts, Sandbox, SandboxProtocol};
use serde::Deserialize;
pub use sources::{Documents, Repository};
pub use tokens::{Role, Token, secret_in};
pub use upstream::Upstream;
pub use values::Pattern;
use values::{Fraction, Share, count};

use crate::model::{DEFAULT_AGENT, Job};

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
    pub rules: BTreeMap<String, rules::RuleTable>,
    pub tools: tools::Tools,
    pub judges: Judges,
    pub audit: Audit,
    pub simulate: Simulate,
    pub sandboxes: BTreeMap<String, Sandbox>,
    pub programs: BTreeMap<String, Program>,
    pub documents: BTreeMap<String, Documents>,
    pub repositories: BTreeMap<String, Repository>,
    pub rollouts: Rollouts,
    pub calibrate: Calibrate,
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
    /// The file, if there is one, and then the environment's overrides.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::load_over(path, Overrides::new())
    }

    /// With some overrides from before, where the environment has none of that name.
    pub fn load_over(path: Option<&Path>, mut overrides: Overrides) -> anyhow::Result<Self> {
        overrides.extend(reading::overrides()?);
        let read = |path: &Path| {
            std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
        };
        let text = path.map(read).transpose()?.unwrap_or_default();
        let mut config = reading::read(path.unwrap_or("the config".as_ref()), &text, &overrides)?;
        config.overrides = overrides;
        let Some(path) = path else {
            return config.check().map(|()| config).map_err(anyhow::Error::msg);
        };
        let file = std::path::absolute(path)?;
        config.anchor_paths(&file.with_file_name(""));
        config.path = Some(file);
        config.check().map_err(|fault| anyhow::anyhow!("{}: {fault}", path.display()))?;
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if self.curate.min_tasks > self.curate.max_tasks {
            return Err("curate.min_tasks is above curate.max_tasks; lower the one or raise the other".into());
        }
        if let Some((name, _)) = self.outcomes.iter().find(|(_, score)| !(0.0..=1.0).contains(*score)) {
            return Err(format!("outcomes.{name} is out of range; give a score from 0 (bad) to 1 (good)"));
        }
        let is_chat =
            |name: &String| self.models.get(name).is_some_and(|it| it.protocol == ModelProtocol::OpenAi);
        if let Some(name) = self.train.reflector.as_ref().filter(|name| !is_chat(name)) {
            return Err(format!(
                "train.reflector names {name:?}; add [models.{name}] with an OpenAI-compatible url"
            ));
        }
        if let Some((served, _)) = self.train.weights.iter().find(|(_, weights)| weights.trim().is_empty()) {
            return Err(format!("train.weights.{served:?} is empty; give a Hugging Face name or a folder"));
        }
        if let Some(origin) = self.allowed_origins.iter().find(|it| !matches!(it.scheme(), "http" | "https"))
        {
            return Err(format!("allowed_origins has {origin}; start it with http:// or https://"));
        }
        self.check_plugins()?;
        self.check_rules()?;
        self.tools.check()?;
        self.check_rollouts()?;
        self.check_sources()?;
        self.check_gate()?;
        self.check_review()?;
        self.check_tokens()?;
        self.check_fleet()?;
        self.check_adapters()?;
        Destinations::new(self).check()
    }

    /// A misspelt agent would switch a table off unseen.
    fn check_agent(&self, table: &str, agent: &str) -> Result<(), String> {
        (agent == DEFAULT_AGENT || self.agents.contains_key(agent))
            .then_some(())
            .ok_or_else(|| format!("{table} names the agent {agent:?}; add [agents.{agent}], or mend it"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn load(text: &str) -> Result<Config, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(Some(file.path())).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config = load("\u{feff}[episodes]\r\n\r\nquiet = \"90s\"\r\n").unwrap();
        assert_eq!(config.episodes.quiet, Duration::from_secs(90));
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_a_fix() {
        for (text, fix) in [
            ("[gate]\npromot = true", "did you mean `promote`?"),
            ("[gate]\nAlpha = 0.1", "did you mean `alpha`?"),
            ("\n[shedule]", "did you mean `schedule`?"),
            ("[schedule]\nsynthesise = '@daily'", "did you mean `synthesize`?"),
            ("\ntime_zone = 'Oslo'", "Europe/Oslo"),
            ("[split]\nheld_out = 50", "above 0 and below 1"),
            ("[schedule]\ntrain = \"* * * * *\"", "`curate`"),
            ("[schedule]\nmine = \"* * *\"", "five fields"),
            ("\nupstream = \"localhost:8000\"", "http://"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.contains("line 2") && error.contains(fix), "{error}");
        }
    }

    #[test]
    fn tables_that_could_not_work_are_refused() {
        let model = "[models.a]\nurl = 'http://a'\nmodel = 'a'\nroles = []";
        for (text, fix) in [
            ("[plugin.a]\npath = 'a.wasm'", "both path and sha256"),
            ("[plugin.A]", "lower-case"),
            ("[plugin.a]\ngrants = ['files']", "`episodes`"),
            (&format!("llm.daily_cost = 1\n{model}"), "models.a has no price"),
            ("train.weights.'a:4b' = ''", "a Hugging Face name or a folder"),
            ("llm.daily_cost = -1", "0 or more"),
            ("rollouts.daily_cost = 1", "rollouts.input_price"),
            ("[sandboxes.a]\nurl = 'http://a'\nagent = 'typo'", "[agents.typo]"),
            ("sandboxes.a.url = 'http://a'\nsandboxes.b.url = 'http://b'", "keep one"),
            ("programs.a.command = []", "name the program"),
            ("gate.gates = ['sanity']", "needs \"improvement\""),
            ("gate.gates = ['improvement', 'approval']", "gate.approvers"),
            ("gate.gates = ['improvement']\ngate.protected.a.margin = 0.1", "needs \"harm\""),
            ("gate.protected.a = { margin = 0.1, agent = 'typo' }", "[agents.typo]"),
            ("gate.behaviour.max_length = 0.5", "1 or more"),
            ("tokens.a.roles = ['read']", "either `file` or `env`"),
            ("tokens.a = { roles = [], env = 'A' }", "has no role"),
            ("fleet = { role = 'sidecar', bucket = 'traffic' }", "s3://NAME/PREFIX"),
            ("fleet = { role = 'sidecar', bucket = 's3://a', ship_every = '5m' }", "below fleet.max_delay"),
            (
                "fleet = { role = 'sidecar', bucket = 's3://a' }\nprivacy.pseudonyms = true",
                "pseudonym_key_env",
            ),
            ("adapters.couriers = true", "needs [fleet]"),
            ("adapters.replica_service = 'https://a'", "adapters.replicas"),
            ("tools = { read_only = ['a'], changing = ['a'] }", "keep it in one"),
            ("[rules.a]", "a text or a check"),
            ("[rules.a]\ntext = 'a'\nagents = ['typo']", "[agents.typo]"),
            ("[rules.a]\nnever_calls = { tool = 'a', when = '(' }", "bad pattern"),
            ("[rules.a]\nnever_calls = { tool = 'a', when = '\\p{Cyrillic}' }", "bad pattern"),
            ("[rules.a]\nnever_calls = { tool = 'a', when = 'ключ\\w*' }", "only ASCII letters"),
            ("[rules.a]\nnever_calls = { tool = 'a' }\ncustom = 'b'", "a rule of each"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.contains(fix), "{error}");
        }
    }

    #[test]
    fn the_documented_config_holds_the_defaults() {
        let page = include_str!("../../docs/configuration.md");
        let documented = load(page.split("```toml").nth(1).unwrap().split("```").next().unwrap()).unwrap();
        assert_eq!(format!("{:?}", Config { path: None, ..documented }), format!("{:?}", Config::default()));
    }
}
