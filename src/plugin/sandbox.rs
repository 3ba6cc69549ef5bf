//! Compiles components, and runs them under limits. Each call gets a new instance, so no state outlives it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};
use wasmtime::{Cache, CacheConfig, Engine, Trap, UpdateDeadline};

use super::bindings;
use super::fault::Fault;
use super::host::Host;
use crate::config;
use crate::model::Export;

pub const COMPONENT_LIMIT_BYTES: usize = 64 << 20;
const PACKAGE: &str = "outrigger:plugin/";
const VERSION: &str = "0.1";
const TICK: Duration = Duration::from_millis(20);

pub(super) struct Sandbox {
    linker: Linker<Host>,
}

impl Sandbox {
    /// Compiled code is kept in `cache`, where that can be written.
    pub fn new(cache: Option<&Path>) -> anyhow::Result<Self> {
        let cache =
            cache.and_then(|folder| Cache::new(CacheConfig::new().with_directory(folder).clone()).ok());
        let mut settings = wasmtime::Config::new();
        // The last two make a replay on another processor the same.
        settings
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
        Ok(Self { linker })
    }

    pub fn compile(&self, bytes: &[u8]) -> anyhow::Result<Compiled> {
        ensure!(
            bytes.len() <= COMPONENT_LIMIT_BYTES,
            "it is over {} MiB; make it smaller",
            COMPONENT_LIMIT_BYTES >> 20
        );
        let engine = self.linker.engine();
        let component = in_background(|| Component::from_binary(engine, bytes))?
            .map_err(one_line)
            .context("it is not a WebAssembly component, such as `outrigger plugin build` makes")?;
        let shape = component.component_type();
        let imports = interfaces(shape.imports(engine).map(|(name, _)| name))?;
        let exported = interfaces(shape.exports(engine).map(|(name, _)| name))?;
        let mut exports = Export::ALL.to_vec();
        exports.retain(|export| exported.contains(&export.to_string()));
        ensure!(!exports.is_empty(), "it exports no interface of outrigger:plugin@{VERSION}, such as `mine`");
        let prepared = self.linker.instantiate_pre(&component).map_err(one_line);
        let prepared =
            prepared.context("it imports something other than the contract and WASI 0.2 without HTTP")?;
        Ok(Compiled { prepared, imports, exports })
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

/// Does `work` on a thread that yields the processor to the proxy's, as do any threads that it starts.
pub fn in_background<T: Send>(work: impl FnOnce() -> T + Send) -> anyhow::Result<T> {
    let politely = || {
        // Only Linux has a priority for each thread.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::setpriority_process(None, 5);
        }
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("background".into()).spawn_scoped(scope, politely)?;
        thread.join().map_err(|_| anyhow::anyhow!("the work panicked; see the log"))
    })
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
