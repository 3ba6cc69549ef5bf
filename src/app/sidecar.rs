//! The proxy, the recorder, the admin API and the schedule, in one process.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Context;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{AdminServer, Owner};
use crate::api::Services;
use crate::config::{Config, Destinations};
use crate::proxy::{self, Queued};
use crate::release::LiveRouting;
use crate::store::{DataFolder, Store};
use crate::telemetry::Metrics;
use crate::{ops, schedule};

const PROXY_PORT: u16 = 7410;
const ADMIN_PORT: u16 = 7411;
const REOPEN_EVERY: Duration = Duration::from_secs(1);
const RECORDER_PATIENCE: Duration = Duration::from_secs(5);

pub struct Sidecar {
    pub proxy_address: SocketAddr,
    admin: Arc<AdminServer>,
    stop: CancellationToken,
    proxy: Vec<std::thread::JoinHandle<()>>,
    learning: JoinHandle<()>,
}

impl Sidecar {
    /// Forwards at once. The rest starts when the store opens, and calls wait in the queue until then.
    pub async fn start(config: Config, folder: DataFolder) -> anyhow::Result<Self> {
        anyhow::ensure!(
            config.upstream.is_some() || !config.upstreams.is_empty(),
            "no model server is set; pass --upstream URL, or set `upstream` in the config"
        );
        let listen = config.listen.unwrap_or((Ipv4Addr::LOCALHOST, PROXY_PORT).into());
        let listener = TcpListener::bind(listen)
            .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
        let proxy_address = listener.local_addr()?;
        let metrics = Arc::<Metrics>::default();
        let admin_listen = config.admin_listen.unwrap_or((Ipv4Addr::LOCALHOST, ADMIN_PORT).into());
        let admin = Arc::new(AdminServer::start(admin_listen, metrics.clone()).await?);

        let routing = Arc::new(LiveRouting::open(folder.clone()));
        let (captures, queue) = proxy::queue(metrics.clone());
        let stop = CancellationToken::new();
        let proxy =
            proxy::start(&listener, Destinations::new(&config), &routing.snapshot(), &captures, &stop)?;
        let learning = Learning { config, folder, routing, metrics, admin: admin.clone() };
        let learning = tokio::spawn(Arc::new(learning).run(queue, stop.clone()));
        Ok(Self { proxy_address, admin, stop, proxy, learning })
    }

    pub fn admin_url(&self) -> &str {
        &self.admin.url
    }

    /// None until the store is open.
    pub fn owner(&self) -> Option<Owner> {
        self.admin.owner()
    }

    /// Lets calls in flight finish, records them, and flushes the store.
    pub async fn shut_down(self) -> anyhow::Result<()> {
        self.stop.cancel();
        anyhow::ensure!(
            spawn_blocking(|| self.proxy.into_iter().all(|thread| thread.join().is_ok())).await?,
            "the proxy panicked"
        );
        if tokio::time::timeout(RECORDER_PATIENCE, self.learning).await.is_err() {
            tracing::warn!("calls still queued after {RECORDER_PATIENCE:?} were not recorded");
        }
        self.admin.shut_down().await
    }
}

/// All that needs the store.
struct Learning {
    config: Config,
    folder: DataFolder,
    routing: Arc<LiveRouting>,
    metrics: Arc<Metrics>,
    admin: Arc<AdminServer>,
}

impl Learning {
    /// Ends when the proxy has stopped and its last call is recorded.
    async fn run(self: Arc<Self>, queue: Receiver<Queued>, stop: CancellationToken) {
        let Some(Services { runner, recorder, counter, .. }) = self.clone().open_when_possible(&stop).await
        else {
            return;
        };
        let metrics = self.metrics.clone();
        let recording = spawn_blocking(move || recorder.record_all(&queue, &metrics));
        let chores = async {
            tokio::join!(
                schedule::follow(runner.clone()),
                schedule::keep_up(runner.clone()),
                counter.clone().keep_counting(),
                ops::tell_people(runner.clone(), counter.clone(), &self.admin.url),
            )
        };
        stop.run_until_cancelled(chores).await;
        if let Err(error) = recording.await {
            tracing::error!("the recorder stopped early: {error}");
        }
    }

    async fn open_when_possible(self: Arc<Self>, stop: &CancellationToken) -> Option<Services> {
        let mut reported = String::new();
        loop {
            let learning = self.clone();
            let fault =
                match spawn_blocking(move || learning.open()).await.map_err(anyhow::Error::from).flatten() {
                    Ok(services) => return Some(services),
                    Err(error) => format!("{error:#}"),
                };
            if fault != reported {
                tracing::warn!(
                    "calls are forwarded, but not recorded until {} opens: {fault}",
                    self.folder.path().display()
                );
                reported = fault;
            }
            stop.run_until_cancelled(tokio::time::sleep(REOPEN_EVERY)).await?;
        }
    }

    fn open(&self) -> anyhow::Result<Services> {
        let store = Store::open(&self.folder)?;
        let config_path = self.config.path.clone().unwrap_or_default();
        self.folder.replace(&self.folder.config_path(), config_path.as_os_str().as_encoded_bytes())?;
        self.folder.replace(&self.folder.overrides(), &serde_json::to_vec(&self.config.overrides)?)?;
        // Whoever held the store until now may have promoted a checkpoint.
        self.routing.reload();
        self.admin.attach(self.config.clone(), store, &self.folder, self.routing.clone())
    }
}
