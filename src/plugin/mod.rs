//! The plugin host. This is the only module that names wasmtime.

mod convert;
mod exports;
mod sandbox;

use std::sync::{Mutex, OnceLock};

use anyhow::Context;
pub use exports::{Export, MinedTranscript, TaskDraft};
use sandbox::Sandbox;
pub use sandbox::{Plugin, PluginError};

use crate::config;

mod bindings {
    wasmtime::component::bindgen!({ path: "wit/since_v0.1.0", world: "plugin" });
}

const BUILT_IN: [(&str, &[u8]); 4] = [
    ("signals", include_bytes!("../../plugins/built/signals.wasm")),
    ("hindsight", include_bytes!("../../plugins/built/hindsight.wasm")),
    ("band", include_bytes!("../../plugins/built/band.wasm")),
    ("rules", include_bytes!("../../plugins/built/rules.wasm")),
];

/// The built-in plugins, then the configured ones. They are compiled at first use, so that serving
/// never waits for them or fails because of them.
pub struct Plugins {
    settings: config::Plugins,
    loading: Mutex<()>,
    loaded: OnceLock<Vec<Plugin>>,
}

impl Plugins {
    pub fn new(settings: config::Plugins) -> Self {
        Self { settings, loading: Mutex::default(), loaded: OnceLock::new() }
    }

    pub fn all_with(&self, export: Export) -> anyhow::Result<Vec<&Plugin>> {
        Ok(self.loaded()?.iter().filter(|plugin| plugin.exports(export)).collect())
    }

    /// The last plugin with this export, so that a configured one replaces the built-in one.
    pub fn with(&self, export: Export) -> anyhow::Result<&Plugin> {
        self.all_with(export)?.pop().with_context(|| format!("no plugin exports {}", export.interface()))
    }

    fn loaded(&self) -> anyhow::Result<&[Plugin]> {
        let _only_loader = self.loading.lock();
        match self.loaded.get() {
            Some(plugins) => Ok(plugins),
            None => self.load().map(|plugins| self.loaded.get_or_init(|| plugins).as_slice()),
        }
    }

    fn load(&self) -> anyhow::Result<Vec<Plugin>> {
        let sandbox = Sandbox::new(&self.settings)?;
        let mut plugins = BUILT_IN
            .iter()
            .map(|(name, bytes)| sandbox.compile(name, bytes))
            .collect::<anyhow::Result<Vec<_>>>()?;
        for path in &self.settings.paths {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let plugin =
                std::fs::read(path).map_err(Into::into).and_then(|bytes| sandbox.compile(&name, &bytes));
            plugins.push(plugin.with_context(|| {
                format!("cannot load the plugin {}; check plugins.paths", path.display())
            })?);
        }
        Ok(plugins)
    }
}
