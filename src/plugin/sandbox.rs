//! Runs a component under limits. Each call gets a new instance, so no state outlives it.

use std::time::Duration;

use wasmtime::component::{Component, Instance, InstancePre, Linker};
use wasmtime::{Engine, ResourceLimiter, Trap};

use super::Export;
use crate::config;
use crate::model::{PluginRef, digest_bytes};

const TICK: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error("plugin {plugin} {fault}")]
pub struct PluginError {
    plugin: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("ran past its {0:?}; raise plugins.time_limit if it needs longer")]
    Time(Duration),
    #[error("asked for over {0} MiB; raise plugins.memory_limit_mib if it needs more")]
    Memory(usize),
    #[error("crashed: {0}")]
    Crash(String),
    #[error("gave an error: {0}")]
    Own(String),
    #[error("gave a result that breaks the contract: {0}")]
    Contract(String),
}

#[derive(Clone)]
pub(super) struct Sandbox {
    engine: Engine,
    time_limit: Duration,
    memory_limit_mib: usize,
}

impl Sandbox {
    pub fn new(settings: &config::Plugins) -> anyhow::Result<Self> {
        let engine = Engine::new(wasmtime::Config::new().epoch_interruption(true)).map_err(one_line)?;
        let clock = engine.weak();
        std::thread::Builder::new().name("plugin-clock".into()).spawn(move || {
            while clock.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self {
            engine,
            time_limit: settings.time_limit,
            memory_limit_mib: settings.memory_limit_mib.get(),
        })
    }

    /// The linker is empty: a plugin has no files, network, clock or environment.
    pub fn compile(&self, name: &str, bytes: &[u8]) -> anyhow::Result<Plugin> {
        let component = Component::from_binary(&self.engine, bytes).map_err(one_line)?;
        let prepared = Linker::new(&self.engine).instantiate_pre(&component).map_err(one_line)?;
        let reference = PluginRef { name: name.into(), hash: digest_bytes(bytes) };
        let plugin = Plugin { reference, prepared, sandbox: self.clone() };
        anyhow::ensure!(
            Export::ALL.into_iter().any(|export| plugin.exports(export)),
            "it exports no interface of outrigger:plugin@0.1"
        );
        Ok(plugin)
    }
}

fn one_line(error: wasmtime::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}")
}

pub(super) type Store = wasmtime::Store<MemoryBudget>;

pub struct Plugin {
    pub reference: PluginRef,
    pub(super) prepared: InstancePre<MemoryBudget>,
    sandbox: Sandbox,
}

impl Plugin {
    pub(super) fn exports(&self, export: Export) -> bool {
        self.prepared.component().get_export_index(None, export.interface().as_str()).is_some()
    }

    /// The outer result of `call` is the sandbox's, and the inner one is the plugin's own.
    pub(super) fn run<T>(
        &self,
        call: impl FnOnce(&mut Store, &Instance) -> wasmtime::Result<Result<T, String>>,
    ) -> Result<T, PluginError> {
        let Sandbox { engine, time_limit, memory_limit_mib } = &self.sandbox;
        let mut store = Store::new(
            engine,
            MemoryBudget { bytes_left: memory_limit_mib.saturating_mul(1 << 20), exceeded: false },
        );
        store.limiter(|budget| budget);
        store.set_epoch_deadline(u64::from(time_limit.div_duration_f64(TICK) as u32) + 2);
        let result = self.prepared.instantiate(&mut store).and_then(|instance| call(&mut store, &instance));
        Err(self.error(match result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(message)) => Fault::Own(message.chars().take(1000).collect()),
            Err(_) if store.data().exceeded => Fault::Memory(*memory_limit_mib),
            Err(error) if error.downcast_ref() == Some(&Trap::Interrupt) => Fault::Time(*time_limit),
            Err(error) => Fault::Crash(error.root_cause().to_string()),
        }))
    }

    pub(super) fn error(&self, fault: Fault) -> PluginError {
        PluginError { plugin: self.reference.name.clone(), fault }
    }
}

/// One budget for all of an instance's memories and tables. wasmtime's own limit is for each.
pub(super) struct MemoryBudget {
    bytes_left: usize,
    exceeded: bool,
}

impl MemoryBudget {
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if bytes > self.bytes_left {
            self.exceeded = true;
            wasmtime::bail!("out of memory");
        }
        self.bytes_left -= bytes;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}
