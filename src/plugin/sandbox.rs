//! Compiles components, and runs them under limits. Each call gets a new instance, so no state outlives it.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, ensure};
use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};
use wasmtime::{
    Cache, CacheConfig, Enabled, Engine, InstanceAllocationStrategy, PoolConcurrencyLimitError,
    PoolingAllocationConfig, Trap, UpdateDeadline,
};

use super::background::in_background;
use super::bindings;
use super::fault::Fault;
use super::host::Host;
use crate::config;
use crate::model::Export;
use crate::sync::lock;

pub const COMPONENT_LIMIT_BYTES: usize = 64 << 20;
const PACKAGE: &str = "outrigger:plugin/";
const VERSION: &str = "0.1";
const TICK: Duration = Duration::from_millis(20);

/// More calls than the admin API and the jobs can make at once.
const POOLED_CALLS: u32 = 1024;
/// So much of what a call has written is reset in place. Asking the kernel for it anew takes longer than most calls.
const KEPT_RESIDENT_BYTES: usize = 512 << 10;

pub(super) struct Sandbox {
    cache: Option<Cache>,
    /// None where the system refuses the address space.
    pooled: Option<Linker<Host>>,
    /// For the components that do not fit the pool's slots.
    unpooled: Mutex<Option<Linker<Host>>>,
}

fn linker(cache: Option<Cache>, allocation: InstanceAllocationStrategy) -> anyhow::Result<Linker<Host>> {
    let mut settings = wasmtime::Config::new();
    // The last two make a replay on another processor the same.
    settings
        .allocation_strategy(allocation)
        .epoch_interruption(true)
        .cache(cache)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true);
    let engine = Engine::new(&settings).map_err(one_line)?;
    let clock = engine.weak();
    std::thread::Builder::new().name("plugin-clock".into()).spawn(move || {
        while clock.upgrade().map(|engine| engine.increment_epoch()).is_some() {
            std::thread::sleep(TICK);
        }
    })?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(one_line)?;
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host).map_err(one_line)?;
    Ok(linker)
}

/// A slot is wiped between calls, so it is as fresh as new memory.
fn pool() -> InstanceAllocationStrategy {
    const MOST_TABLES: u32 = 4;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOLED_CALLS)
        .total_core_instances(u32::MAX)
        .total_stacks(POOLED_CALLS)
        .total_memories(POOLED_CALLS)
        .max_memories_per_component(1)
        .total_tables(MOST_TABLES * POOLED_CALLS)
        .max_tables_per_component(MOST_TABLES)
        .table_elements(1 << 20)
        .max_unused_warm_slots(16)
        .linear_memory_keep_resident(KEPT_RESIDENT_BYTES)
        .table_keep_resident(16 << 10)
        .pagemap_scan(Enabled::Auto);
    InstanceAllocationStrategy::Pooling(pool)
}

impl Sandbox {
    /// Compiled code is kept in `cache`, where that can be written.
    pub fn new(cache: Option<&Path>) -> Self {
        let cache =
            cache.and_then(|folder| Cache::new(CacheConfig::new().with_directory(folder).clone()).ok());
        Self { pooled: linker(cache.clone(), pool()).ok(), cache, unpooled: Mutex::default() }
    }

    pub fn compile(&self, bytes: &[u8]) -> anyhow::Result<Compiled> {
        ensure!(
            bytes.len() <= COMPONENT_LIMIT_BYTES,
            "it is over {} MiB; make it smaller",
            COMPONENT_LIMIT_BYTES >> 20
        );
        if let Some(Ok(compiled)) = self.pooled.as_ref().map(|linker| Compiled::new(linker, bytes)) {
            return Ok(compiled);
        }
        let unpooled = match &mut *lock(&self.unpooled) {
            Some(linker) => linker.clone(),
            none => none.insert(linker(self.cache.clone(), InstanceAllocationStrategy::OnDemand)?).clone(),
        };
        Compiled::new(&unpooled, bytes)
    }
}

impl Compiled {
    fn new(linker: &Linker<Host>, bytes: &[u8]) -> anyhow::Result<Self> {
        let engine = linker.engine();
        let component = in_background(|| Component::from_binary(engine, bytes))?
            .map_err(one_line)
            .context("it is not a WebAssembly component, such as `outrigger plugin build` makes")?;
        let shape = component.component_type();
        let imports = interfaces(shape.imports(engine).map(|(name, _)| name))?;
        let exported = interfaces(shape.exports(engine).map(|(name, _)| name))?;
        let mut exports = Export::ALL.to_vec();
        exports.retain(|export| exported.contains(&export.to_string()));
        ensure!(!exports.is_empty(), "it exports no interface of outrigger:plugin@{VERSION}, such as `mine`");
        let prepared = linker.instantiate_pre(&component).map_err(one_line);
        let prepared =
            prepared.context("it imports something other than the contract and WASI 0.2 without HTTP")?;
        Ok(Self { prepared, imports, exports })
    }
}

/// The short names of those that are the contract's.
fn interfaces<'a>(names: impl Iterator<Item = &'a str>) -> anyhow::Result<Vec<String>> {
    let short = |name: &str| {
        let (interface, version) = name.split_once('@').unwrap_or((name, "no version"));
        ensure!(
            version.strip_prefix(VERSION).is_some_and(|patch| patch.starts_with('.')),
            "it is written for contract {version}, and this outrigger has {VERSION}; upgrade outrigger, or rebuild it"
        );
        Ok(interface.into())
    };
    names.filter_map(|name| name.strip_prefix(PACKAGE)).map(short).collect()
}

fn one_line(error: wasmtime::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(super) type Store = wasmtime::Store<Host>;

pub(super) struct Compiled {
    pub prepared: InstancePre<Host>,
    pub imports: Vec<String>,
    pub exports: Vec<Export>,
}

impl Compiled {
    /// The name that the component gives one of its exported interfaces.
    pub fn interface(export: &str) -> String {
        format!("{PACKAGE}{export}@{VERSION}.0")
    }

    /// Gives the host back, with what it recorded.
    pub async fn run<T>(
        &self,
        host: Host,
        limits: &config::Plugins,
        call: impl AsyncFnOnce(&mut Store, &Instance) -> wasmtime::Result<T>,
    ) -> (Result<T, Fault>, Host) {
        let timer = host.timer.clone();
        let mut store = Store::new(self.prepared.engine(), host);
        store.limiter(|host| &mut host.memory);
        store.set_hostcall_fuel(limits.output_limit_mib.get().saturating_mul(1 << 20));
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            Ok(store
                .data()
                .timer
                .expired()
                .map_or(UpdateDeadline::Continue(1), |_| UpdateDeadline::Interrupt))
        });
        let work = async {
            let instance = self.prepared.instantiate_async(&mut store).await?;
            call(&mut store, &instance).await
        };
        // Epochs stop only code that is running. This stops a plugin that is blocked in the host.
        let watch = async {
            while timer.expired().is_none() {
                tokio::time::sleep(TICK).await;
            }
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            () = watch => Err(Trap::Interrupt.into()),
        };
        let host = store.into_data();
        let explain = |error: wasmtime::Error| match (error.downcast_ref(), error.root_cause().to_string()) {
            _ if host.memory.exceeded => Fault::Memory(limits.memory_limit_mib.get()),
            (_, cause) if error.is::<PoolConcurrencyLimitError>() => Fault::Machine(cause),
            (Some(Trap::Interrupt), _) => timer.expired().unwrap_or(Fault::Time(limits.time_limit)),
            (Some(Trap::StackOverflow), _) => Fault::Stack,
            // wasmtime gives this no type of its own.
            (_, cause) if cause.contains("fuel allocated for hostcalls") => {
                Fault::Output(limits.output_limit_mib.get())
            }
            (_, cause) => Fault::Crash(cause),
        };
        (result.map_err(explain), host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_patch_of_the_contract_loads_and_another_version_is_named() {
        let names = ["wasi:cli/exit@0.2.3", "outrigger:plugin/mine@0.1.0", "outrigger:plugin/log@0.1.7"];
        assert_eq!(interfaces(names.into_iter()).unwrap(), ["mine", "log"]);
        for version in ["0.2.0", "0.10.0", "1.0.0"] {
            let error =
                interfaces([format!("outrigger:plugin/mine@{version}").as_str()].into_iter()).unwrap_err();
            assert!(error.to_string().contains(version));
        }
    }
}
