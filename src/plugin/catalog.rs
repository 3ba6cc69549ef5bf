//! Which plugins there are: built in, added, and named in the config. It is read afresh for each
//! session, and a component is compiled at first use, so serving never waits for one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::built_in::{BUILT_IN, BuiltIn};
use super::configured::{Capabilities, Origin, Plugin};
use super::health::Health;
use super::sandbox::{COMPONENT_LIMIT_BYTES, Compiled, Sandbox};
use crate::config::{self, Config, Grant, check_plugin_name};
use crate::llm::{Allowance, ModelServers, Models};
use crate::model::{Added, Export, PluginRef, SetAside, digest, sha256};
use crate::store::{self, Store};
use crate::sync::lock;

/// A row of `plugin list`.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub hash: String,
    pub origin: Origin,
    pub exports: Vec<Export>,
    pub grants: Vec<Grant>,
    pub roles: Vec<String>,
    pub enabled: bool,
    /// Why it is set aside or cannot be loaded.
    pub trouble: Option<String>,
}

/// The parts of the config that reload.
pub(super) struct Tables {
    pub limits: config::Plugins,
    plugins: BTreeMap<String, config::Plugin>,
    /// The file as it was last read, and what was wrong with it. The earlier tables then stand.
    text: Option<Vec<u8>>,
    pub fault: Option<String>,
}

pub struct Plugins {
    pub(super) store: Store,
    pub(super) config: Arc<Config>,
    pub models: Arc<Models>,
    pub(super) health: Health,
    tables: Mutex<Arc<Tables>>,
    /// Of the config file when it was last read.
    config_stamp: Mutex<Option<Stamp>>,
    sandbox: OnceLock<Sandbox>,
    /// By hash.
    compiled: Mutex<BTreeMap<String, Arc<Compiled>>>,
}

impl Plugins {
    pub fn new(config: Arc<Config>, store: Store, models: Models) -> Self {
        let tables = Tables {
            limits: config.plugins.clone(),
            plugins: config.plugin.clone(),
            text: None,
            fault: None,
        };
        Self {
            health: Health::new(store.clone()),
            store,
            config,
            models: Arc::new(models),
            tables: Mutex::new(Arc::new(tables)),
            config_stamp: Mutex::default(),
            sandbox: OnceLock::new(),
            compiled: Mutex::default(),
        }
    }

    /// Copies a component into the data folder, in the place of any earlier one of this name.
    pub fn add(&self, name: &str, bytes: &[u8]) -> anyhow::Result<Added> {
        let is_configured = self.tables().plugins.get(name).is_some_and(|table| table.path.is_some());
        ensure!(
            !is_configured,
            "plugin.{name}.path in the config has this name; change it there, or choose another"
        );
        let Plugin { reference, exports, .. } = self.uncatalogued(name, bytes)?;
        let added = Added { plugin: reference, exports, at: chrono::Utc::now() };
        self.store.keep_component(bytes)?;
        self.store.remove::<SetAside>(name)?;
        self.store.put(&added)?;
        self.store.flush()?;
        Ok(added)
    }

    pub fn remove(&self, name: &str) -> anyhow::Result<Added> {
        let added = self.store.get::<Added>(name)?.with_context(|| {
            format!("no plugin was added as {name:?}; to stop one that is built in or in the config, set plugin.{name}.enabled = false")
        })?;
        self.store.remove::<SetAside>(name)?;
        self.store.remove::<Added>(name)?;
        self.store.flush()?;
        Ok(added)
    }

    pub fn list(&self) -> store::Result<Vec<Listed>> {
        let listed = |plugin: Plugin| {
            let aside = self.health.set_aside(&plugin)?;
            let aside =
                aside.map(|it| format!("is set aside until {}: {}", it.until.format("%F %T UTC"), it.reason));
            let description = match BUILT_IN.iter().find(|it| it.hash == plugin.reference.hash) {
                Some(built_in) => built_in.description.into(),
                None => {
                    format!(
                        "Exports {}",
                        Vec::from_iter(plugin.exports.iter().map(Export::to_string)).join(", ")
                    )
                }
            };
            Ok(Listed {
                description,
                name: plugin.reference.name,
                hash: plugin.reference.hash,
                origin: plugin.origin,
                exports: plugin.exports,
                grants: plugin.capabilities.grants.into_iter().collect(),
                roles: plugin.capabilities.roles.into_iter().collect(),
                enabled: plugin.is_enabled,
                trouble: plugin.fault.map(|fault| format!("cannot be loaded: {fault}")).or(aside),
            })
        };
        self.catalog(&self.tables())?.into_iter().map(listed).collect()
    }

    /// The built-in plugins, then the others by name. One with a built-in's name takes its place.
    pub(super) fn catalog(&self, tables: &Tables) -> store::Result<Vec<Plugin>> {
        let mut others = BTreeMap::new();
        for added in self.store.all::<Added>() {
            let Added { plugin, exports, .. } = added?;
            others.insert(plugin.name.clone(), tables.plugin(plugin, Origin::Added, exports, &[]));
        }
        for (name, table) in tables.plugins.iter() {
            let (Some(path), Some(hash)) = (&table.path, &table.sha256) else { continue };
            let reference = PluginRef { name: name.clone(), hash: hash.trim().to_lowercase() };
            let exports = if table.enabled { self.pinned(path, &reference) } else { Ok(Vec::new()) };
            let fault = exports.as_ref().err().map(|error| format!("{}: {error:#}", path.display()));
            let plugin = tables.plugin(reference, Origin::Config, exports.unwrap_or_default(), &[]);
            others.insert(name.clone(), Plugin { fault, ..plugin });
        }
        let built_in =
            |BuiltIn { name, hash, exports, roles, needs_rules, reads_episodes_by_model, .. }: &BuiltIn| {
                let reference = PluginRef { name: (*name).into(), hash: hash.clone() };
                others.remove(*name).unwrap_or_else(|| Plugin {
                    needs_rules: *needs_rules,
                    reads_episodes_by_model: *reads_episodes_by_model,
                    ..tables.plugin(reference, Origin::BuiltIn, exports.to_vec(), roles)
                })
            };
        let mut catalog: Vec<_> = BUILT_IN.iter().map(built_in).collect();
        catalog.extend(others.into_values());
        // A session that is still using another has its own handle on it.
        lock(&self.compiled).retain(|hash, _| catalog.iter().any(|plugin| plugin.reference.hash == *hash));
        Ok(catalog)
    }

    fn pinned(&self, path: &Path, PluginRef { name, hash }: &PluginRef) -> anyhow::Result<Vec<Export>> {
        if let Some(compiled) = lock(&self.compiled).get(hash).filter(|_| self.store.touch_component(hash)) {
            return Ok(compiled.exports.clone());
        }
        let bytes = read_component(path)?;
        let found = sha256(&bytes);
        ensure!(found == *hash, "its SHA-256 is {found}; if you trust it, put that in plugin.{name}.sha256");
        let compiled = self.compile(&bytes)?;
        self.store.keep_component(&bytes)?;
        Ok(compiled.exports.clone())
    }

    /// A component that is not in the catalog, with the capabilities that its name has in the config.
    pub(super) fn uncatalogued(&self, name: &str, bytes: &[u8]) -> anyhow::Result<Plugin> {
        check_plugin_name(name).map_err(anyhow::Error::msg)?;
        let exports = self.compile(bytes).with_context(|| format!("cannot load {name}"))?.exports.clone();
        Ok(self.tables().plugin(
            PluginRef { name: name.into(), hash: sha256(bytes) },
            Origin::Added,
            exports,
            &[],
        ))
    }

    pub fn compile_fault(&self, hash: &str) -> Option<String> {
        self.load(hash).err().map(|error| format!("cannot be loaded: {error:#}"))
    }

    pub(super) fn load(&self, hash: &str) -> anyhow::Result<Arc<Compiled>> {
        let built_in = BUILT_IN.iter().find(|built_in| built_in.hash == hash);
        // A replay may need it after an upgrade has replaced it.
        if let (false, Some(built_in)) = (self.store.touch_component(hash), built_in)
            && let Err(error) = self.store.keep_component(built_in.bytes)
        {
            tracing::warn!("cannot keep a built-in plugin for replays: {:#}", anyhow::Error::from(error));
        }
        let known = lock(&self.compiled).get(hash).cloned();
        match (known, built_in) {
            (Some(compiled), _) => Ok(compiled),
            (None, Some(built_in)) => self.compile(built_in.bytes),
            (None, None) => self.compile(&self.store.component(hash)?),
        }
    }

    pub(super) fn compile(&self, bytes: &[u8]) -> anyhow::Result<Arc<Compiled>> {
        let sandbox = self.sandbox.get_or_init(|| Sandbox::new(Some(&self.store.folder().compiled())));
        let compiled = Arc::new(sandbox.compile(bytes)?);
        lock(&self.compiled).insert(sha256(bytes), compiled.clone());
        Ok(compiled)
    }

    pub fn model_servers(&self) -> reqwest::Result<ModelServers<'_>> {
        ModelServers::new(&self.config, &self.models)
    }

    pub fn allowance(&self, name: &str) -> Allowance {
        let table = self.tables().plugins.get(name).cloned().unwrap_or_default();
        Allowance { daily_tokens: table.daily_tokens, daily_cost: table.daily_cost }
    }

    pub(super) fn tables(&self) -> Arc<Tables> {
        let mut tables = lock(&self.tables);
        let path = self.config.path.as_deref();
        // A pipe can be read only once.
        let file = path.and_then(|path| std::fs::metadata(path).ok()).filter(|file| file.is_file());
        let stamp = file.as_ref().and_then(settled_stamp);
        if std::mem::replace(&mut *lock(&self.config_stamp), stamp) == stamp && stamp.is_some() {
            return tables.clone();
        }
        let text = file.and(path).and_then(|path| std::fs::read(path).ok());
        if text.is_some() && text != tables.text {
            *tables = Arc::new(match Config::load(path) {
                Ok(config) => Tables { limits: config.plugins, plugins: config.plugin, text, fault: None },
                Err(error) => {
                    let fault = Some(format!("the plugins' config was not reloaded: {error:#}"));
                    Tables { limits: tables.limits.clone(), plugins: tables.plugins.clone(), text, fault }
                }
            });
        }
        tables.clone()
    }
}

impl Tables {
    /// Only a built-in plugin has grants and `roles` by default.
    fn plugin(&self, reference: PluginRef, origin: Origin, exports: Vec<Export>, roles: &[&str]) -> Plugin {
        let table = self.plugins.get(&reference.name).cloned().unwrap_or_default();
        let usual = if origin == Origin::BuiltIn { [Grant::Log, Grant::Settings].into() } else { [].into() };
        let grants = table.grants.unwrap_or(usual);
        let settings = table.settings.iter().filter(|_| grants.contains(&Grant::Settings));
        let capabilities = Capabilities {
            settings: settings
                .map(|(key, value)| (key.clone(), setting(&serde_json::json!(value))))
                .collect(),
            roles: table.roles.unwrap_or_else(|| roles.iter().map(|role| (*role).into()).collect()),
            grants,
        };
        Plugin {
            setup: digest(&(&reference, &capabilities)),
            reference,
            needs_rules: false,
            reads_episodes_by_model: false,
            origin,
            exports,
            capabilities,
            allowance: Allowance { daily_tokens: table.daily_tokens, daily_cost: table.daily_cost },
            is_enabled: table.enabled,
            fault: None,
        }
    }
}

/// A file's inode, and the second of its last change.
type Stamp = (u64, i64);

/// None while another change could still leave it the same.
fn settled_stamp(file: &std::fs::Metadata) -> Option<Stamp> {
    (chrono::Utc::now().timestamp() - file.ctime() > 2).then(|| (file.ino(), file.ctime()))
}

/// A string comes as it is, and any other value as JSON.
pub(super) fn setting(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Reads no further than a byte past the limit, at which compiling refuses it.
pub fn read_component(path: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(COMPONENT_LIMIT_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_exports_what_the_table_says() {
        let sandbox = Sandbox::new(None);
        for BuiltIn { name, bytes, exports, .. } in BUILT_IN.iter() {
            assert_eq!(sandbox.compile(bytes).unwrap().exports, *exports, "{name}");
        }
    }
}
