//! Refuses a config that reads well but could not work. Each message names the fix.

use std::net::IpAddr;

use url::Url;

use super::gate::{EvalSet, Protected};
use super::review::TRACE_ID;
use super::{Config, Destinations, Documents, Gate, Program, Repository, Sandbox, check_plugin_name};
use crate::model::GateKind::{Approval, Harm, Improvement};
use crate::model::{Criterion, DEFAULT_AGENT};

impl Config {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.curate.min_tasks > self.curate.max_tasks {
            return Err("curate.min_tasks is above curate.max_tasks; lower the one or raise the other".into());
        }
        if let Some((name, _)) = self.outcomes.iter().find(|(_, score)| !(0.0..=1.0).contains(*score)) {
            return Err(format!("outcomes.{name} is out of range; give a score from 0 (bad) to 1 (good)"));
        }
        if let Some(name) = self.train.reflector.as_ref().filter(|name| !self.models.contains_key(*name)) {
            return Err(format!("train.reflector names {name:?}; add [models.{name}]"));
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

    fn check_plugins(&self) -> Result<(), String> {
        for (name, table) in &self.plugin {
            check_plugin_name(name)?;
            if table.path.is_some() != table.sha256.is_some() {
                return Err(format!(
                    "plugin.{name} needs both path and sha256, or neither; `outrigger plugin inspect FILE` prints the hash"
                ));
            }
        }
        let limits_cost =
            self.llm.daily_cost.is_some() || self.plugin.values().any(|it| it.daily_cost.is_some());
        match self.models.iter().find(|(_, model)| !model.prices().are_known()) {
            Some((name, _)) if limits_cost => Err(format!(
                "a daily_cost is set, but models.{name} has no price; give its input_price and output_price, or 0"
            )),
            _ => Ok(()),
        }
    }

    fn check_rules(&self) -> Result<(), String> {
        for (name, table) in &self.rules {
            table.agents.iter().try_for_each(|agent| self.check_agent(&format!("rules.{name}"), agent))?;
            match table.checks().collect::<Vec<_>>().as_slice() {
                [] if table.text.trim().is_empty() => {
                    return Err(format!("rules.{name} is empty; give it a text or a check"));
                }
                [] => {}
                [check] => {
                    check.check().map_err(|error| format!("rules.{name} has a bad pattern: {error}"))?
                }
                _ => return Err(format!("rules.{name} has several checks; make a rule of each")),
            }
        }
        Ok(())
    }

    fn check_rollouts(&self) -> Result<(), String> {
        if self.rollouts.daily_cost.is_some() && !self.rollouts.prices().are_known() {
            return Err("rollouts.daily_cost needs rollouts.input_price and output_price".into());
        }
        for (name, Sandbox { url, agent, .. }) in &self.sandboxes {
            if !matches!(url.scheme(), "http" | "https") {
                return Err(format!("sandboxes.{name}.url must start with http:// or https://"));
            }
            self.check_agent(&format!("sandboxes.{name}"), agent)?;
            if let Some(other) = self.sandbox_of(agent).filter(|first| *first != name) {
                return Err(format!("sandboxes.{other} and sandboxes.{name} serve one agent; keep one"));
            }
        }
        for (name, Program { command, agent, gates, .. }) in &self.programs {
            if command.is_empty() {
                return Err(format!("programs.{name}.command is empty; name the program to run"));
            }
            self.check_agent(&format!("programs.{name}"), agent)?;
            if let Some(other) = self.gate_program_of(agent).filter(|first| *gates && *first != name) {
                return Err(format!("programs.{other} and programs.{name} gate one agent; keep one"));
            }
        }
        Ok(())
    }

    fn check_sources(&self) -> Result<(), String> {
        for (name, Documents { folder, agent, .. }) in &self.documents {
            if folder.as_os_str().is_empty() {
                return Err(format!("documents.{name} has no folder; name the one that holds its files"));
            }
            self.check_agent(&format!("documents.{name}"), agent)?;
        }
        for (name, Repository { path, agent, .. }) in &self.repositories {
            if path.as_os_str().is_empty() {
                return Err(format!("repositories.{name} has no path; name the repository's top folder"));
            }
            self.check_agent(&format!("repositories.{name}"), agent)?;
        }
        Ok(())
    }

    fn check_gate(&self) -> Result<(), String> {
        let Gate { gates, approvers, protected, eval_sets, audit, .. } = &self.gate;
        if !gates.contains(&Improvement) {
            return Err(
                r#"gate.gates needs "improvement"; to release without it, use `promote --force`"#.into()
            );
        }
        if gates.contains(&Approval) && approvers.is_empty() {
            return Err(r#"gate.gates has "approval"; name who may give it in gate.approvers"#.into());
        }
        if !(gates.contains(&Harm) || protected.is_empty() && eval_sets.is_empty()) {
            return Err(r#"gate.gates needs "harm" for gate.protected and gate.eval_sets to count"#.into());
        }
        for (name, Protected { agent, .. }) in protected {
            self.check_agent(&format!("gate.protected.{name}"), agent)?;
        }
        for (name, EvalSet { agent, .. }) in eval_sets {
            self.check_agent(&format!("gate.eval_sets.{name}"), agent)?;
        }
        let checked = audit.criteria.iter().try_for_each(Criterion::check);
        checked.map_err(|error| format!("gate.audit.criteria has a bad pattern: {error}"))
    }

    fn check_review(&self) -> Result<(), String> {
        let urls = [
            ("review.url", self.review.url.as_ref().map(Url::as_str)),
            ("review.trace_url", self.review.trace_url.as_deref()),
            ("webhook.url", self.webhook.url.as_ref().map(Url::as_str)),
        ];
        let is_web = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        if let Some((key, _)) = urls.iter().find(|(_, url)| url.is_some_and(|url| !is_web(url))) {
            return Err(format!("{key} must start with http:// or https://"));
        }
        match &self.review.trace_url {
            Some(url) if !url.contains(TRACE_ID) => {
                Err(format!("review.trace_url needs {TRACE_ID} where a trace's id goes"))
            }
            _ => Ok(()),
        }
    }

    fn check_tokens(&self) -> Result<(), String> {
        for (name, token) in &self.tokens {
            if token.file.is_some() == token.env.is_some() {
                return Err(format!("tokens.{name} needs either `file` or `env`, for where its secret is"));
            }
            if token.roles.is_empty() {
                return Err(format!("tokens.{name} has no role; give it one, as in roles = [\"read\"]"));
            }
        }
        Ok(())
    }

    fn check_fleet(&self) -> Result<(), String> {
        match &self.fleet {
            Some(fleet) if fleet.ship_every.is_zero() || fleet.ship_every >= fleet.max_delay => {
                Err("fleet.ship_every must be above 0 and below fleet.max_delay".into())
            }
            Some(_) if self.privacy.has_pseudonyms() && self.privacy.pseudonym_key_env.is_none() => {
                Err("a fleet's pseudonyms need one key; name a variable that holds it in privacy.pseudonym_key_env".into())
            }
            _ => Ok(()),
        }
    }

    fn check_adapters(&self) -> Result<(), String> {
        let own = self
            .upstreams
            .values()
            .map(|it| &it.adapters)
            .chain(self.rollouts.server.iter().map(|it| &it.adapters));
        for adapters in own.flatten().chain([&self.adapters]) {
            if adapters.couriers && self.fleet.is_none() {
                return Err("adapters.couriers needs [fleet], whose bucket they fetch from".into());
            }
            if adapters.replica_service.as_ref().is_some_and(|url| url.to_string().starts_with("https:")) {
                return Err("adapters.replica_service is called by address, so it takes no https; list adapters.replicas".into());
            }
        }
        Ok(())
    }

    /// A misspelt agent would switch a table off unseen.
    fn check_agent(&self, table: &str, agent: &str) -> Result<(), String> {
        (agent == DEFAULT_AGENT || self.agents.contains_key(agent))
            .then_some(())
            .ok_or_else(|| format!("{table} names the agent {agent:?}; add [agents.{agent}], or mend it"))
    }

    /// A port that other machines reach, even through a reverse proxy, must ask for a token.
    pub fn check_exposure(&self) -> anyhow::Result<()> {
        let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
        let is_local =
            |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback);
        let listens = self.admin_listen.filter(|it| !is_loopback(it.ip())).map(|it| it.to_string());
        let is_linked = self.review.url.as_ref().filter(|url| !url.host_str().is_some_and(is_local));
        match listens.or(is_linked.map(ToString::to_string)).filter(|_| self.tokens.is_empty()) {
            Some(address) => anyhow::bail!(
                "other machines could reach the admin API at {address}, so it needs a token; \
                 add [tokens.NAME] with its `roles`, and a `file` or `env` for its secret"
            ),
            None => Ok(()),
        }
    }
}
