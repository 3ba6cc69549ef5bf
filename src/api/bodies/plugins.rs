//! Plugins, and their journals.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::conversion::bodies;
use crate::model::{self, Export, PluginRef};
use crate::plugin;

bodies! {
    /// A plugin that `plugin add` copied into the data folder.
    pub struct AddedPlugin from model::Added {
        plugin: PluginRef,
        exports: Vec<Export>,
        at: DateTime<Utc>,
    }

    /// A row of `plugin list`.
    pub struct Plugin from plugin::Listed {
        name: String,
        /// What a built-in does, or what another exports.
        description: String,
        hash: String,
        /// `built-in`, `added` or `config`.
        origin: String = name,
        exports: Vec<Export>,
        /// Any of `log`, `settings` and `episodes`.
        grants: Vec<String> = names,
        roles: Vec<String>,
        enabled: bool,
        /// Why it is set aside or cannot be loaded.
        trouble: Option<String>,
    }

    /// A call that logged something, or failed.
    pub struct PluginLog from plugin::Logged {
        plugin: String,
        export: Export,
        subject: String,
        log: String,
        error: Option<String>,
    }
}

/// How a run's plugin calls came out when they were made again.
#[derive(Serialize, ToSchema)]
pub struct ReplayedRun {
    calls: usize,
    different: usize,
    /// The first 200.
    differences: Vec<Difference>,
}

#[derive(Serialize, ToSchema)]
struct Difference {
    plugin: String,
    export: Export,
    subject: String,
    /// What the plugin returned, or an object with its `error`.
    before: Value,
    after: Value,
}

impl From<plugin::Replayed> for ReplayedRun {
    fn from(replayed: plugin::Replayed) -> Self {
        let differences = replayed.differences.into_iter().map(|it| Difference {
            plugin: it.plugin,
            export: it.export,
            subject: it.subject,
            before: it.before,
            after: it.after,
        });
        Self { calls: replayed.calls, different: replayed.different, differences: differences.collect() }
    }
}

/// The name that a case of an enum is serialised as.
fn name(case: impl Serialize) -> String {
    std::fmt::from_fn(|formatter| case.serialize(formatter)).to_string()
}

fn names(cases: Vec<impl Serialize>) -> Vec<String> {
    cases.into_iter().map(name).collect()
}
