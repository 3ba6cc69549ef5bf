//! Which agent a request comes from, and which upstream it goes to.

use std::sync::Arc;

use super::routes::{AgentTable, PathPrefix, UpstreamTable};
use super::{AdapterProtocol, Adapters, Config, Upstream};
use crate::model::DEFAULT_AGENT;

#[derive(Debug)]
pub struct Server {
    /// None for the default upstream.
    pub name: Option<String>,
    pub url: Upstream,
    pub adapters: AdapterProtocol,
    pub has_replicas: bool,
}

impl Server {
    fn new(name: Option<&String>, url: &Upstream, own: Option<&Adapters>, config: &Config) -> Arc<Self> {
        let adapters = config.adapters_for(url, own);
        Arc::new(Self {
            name: name.cloned(),
            url: url.clone(),
            adapters: adapters.protocol,
            has_replicas: adapters.has_replicas(),
        })
    }
}

pub struct Destination<'a> {
    pub agent: &'a Arc<str>,
    pub server: &'a Arc<Server>,
    /// The path and query, without the prefixes that chose these two.
    pub path: &'a str,
}

struct Rule<T> {
    chosen: T,
    path_prefix: Option<PathPrefix>,
    models: Vec<String>,
}

pub struct Destinations {
    agents: Vec<Rule<Arc<str>>>,
    servers: Vec<Rule<Arc<Server>>>,
    default_agent: Arc<str>,
    default_server: Option<Arc<Server>>,
}

impl Destinations {
    pub fn new(config: &Config) -> Self {
        let agent = |(name, table): (&String, &AgentTable)| Rule {
            chosen: name.as_str().into(),
            path_prefix: table.path_prefix.clone(),
            models: table.models.clone(),
        };
        let server = |(name, table): (&String, &UpstreamTable)| Rule {
            chosen: Server::new(Some(name), &table.url, table.adapters.as_ref(), config),
            path_prefix: table.path_prefix.clone(),
            models: table.models.clone(),
        };
        Self {
            agents: config.agents.iter().map(agent).collect(),
            servers: config.upstreams.iter().map(server).collect(),
            default_agent: DEFAULT_AGENT.into(),
            default_server: config
                .upstream
                .as_ref()
                .map(|url| Server::new(None, url, Some(&config.adapters), config)),
        }
    }

    /// Whether `choose` can depend on the model.
    pub fn reads_model(&self) -> bool {
        self.agents.iter().any(|rule| !rule.models.is_empty())
            || self.servers.iter().any(|rule| !rule.models.is_empty())
    }

    /// Whether the upstream of this path does.
    pub fn needs_model(&self, path: &str) -> bool {
        let (_, path) = pick(&self.agents, path, None);
        pick(&self.servers, path, None).0.is_none() && self.servers.iter().any(|rule| !rule.models.is_empty())
    }

    /// None if no upstream matches and there is no default.
    pub fn choose<'a>(&'a self, path_and_query: &'a str, model: Option<&str>) -> Option<Destination<'a>> {
        let (agent, path) = pick(&self.agents, path_and_query, model);
        let (server, path) = pick(&self.servers, path, model);
        Some(Destination {
            agent: agent.unwrap_or(&self.default_agent),
            server: server.or(self.default_server.as_ref())?,
            path,
        })
    }

    /// Says so if two rules claim the same requests.
    pub(super) fn check(&self) -> Result<(), String> {
        check(&self.agents, |name| format!("agents.{name}"))?;
        check(&self.servers, |server| format!("upstreams.{}", server.name.as_deref().unwrap_or_default()))
    }
}

/// The longest path prefix wins. With none, the longest model pattern does.
fn pick<'a, T>(rules: &'a [Rule<T>], path: &'a str, model: Option<&str>) -> (Option<&'a T>, &'a str) {
    let by_path = rules.iter().filter_map(|rule| {
        let rest = path.strip_prefix(&rule.path_prefix.as_ref()?.0)?;
        (rest.is_empty() || rest.starts_with(['/', '?'])).then_some((rule, rest))
    });
    if let Some((rule, rest)) = by_path.min_by_key(|(_, rest)| rest.len()) {
        return (Some(&rule.chosen), rest);
    }
    let fit = |pattern: &String| match pattern.strip_suffix('*') {
        Some(start) => model?.starts_with(start).then_some(start.len()),
        None => (model? == pattern).then_some(usize::MAX),
    };
    let by_model = rules.iter().filter_map(|rule| Some((rule, rule.models.iter().filter_map(fit).max()?)));
    (by_model.max_by_key(|(_, fit)| *fit).map(|(rule, _)| &rule.chosen), path)
}

fn check<T>(rules: &[Rule<T>], name: impl Fn(&T) -> String) -> Result<(), String> {
    for (index, rule) in rules.iter().enumerate() {
        if rule.path_prefix.is_none() && rule.models.is_empty() {
            return Err(format!(
                "{} matches no request; give it a path_prefix or models",
                name(&rule.chosen)
            ));
        }
        if rule.models.iter().any(|pattern| pattern.trim_end_matches('*').contains('*')) {
            return Err(format!(
                "{}.models has a * inside a name; it may only come last",
                name(&rule.chosen)
            ));
        }
        let clashes = |other: &&Rule<T>| {
            rule.path_prefix.is_some() && rule.path_prefix == other.path_prefix
                || rule.models.iter().any(|model| other.models.contains(model))
        };
        if let Some(other) = rules[..index].iter().find(clashes) {
            return Err(format!(
                "{} and {} have a path_prefix or a model in common; keep it in one",
                name(&other.chosen),
                name(&rule.chosen)
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_rule_wins() {
        let config = r#"
            upstream = "http://default"
            agents.desk.path_prefix = "desk/"
            agents.coder.models = ["code-*"]
            upstreams.wide = { url = "http://wide", path_prefix = "/wide", models = ["*"] }
            upstreams.narrow = { url = "http://narrow", models = ["code-*", "exact"] }
        "#;
        let destinations = Destinations::new(&toml::from_str(config).unwrap());
        for (path, model, expected) in [
            ("/v1/x", None, "default http://default/v1/x"),
            ("/desktop/x", Some("exactly"), "default http://wide/desktop/x"),
            ("/desk/v1/x?q", Some("exact"), "desk http://narrow/v1/x?q"),
            ("/desk/wide/x", Some("code-1"), "desk http://wide/x"),
            ("/x", Some("code-1"), "coder http://narrow/x"),
        ] {
            let Destination { agent, server, path } = destinations.choose(path, model).unwrap();
            assert_eq!(format!("{agent} {}", server.url.url(path)), expected);
        }
    }
}
