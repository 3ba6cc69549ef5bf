//! The proxy, the recorder, the admin API and the schedule, in one process.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Context;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{AdminServer, Owner, wiring};
use crate::api::{Access, Services};
use crate::config::{Config, FleetRole, secret_in};
use crate::fleet::{self, Bucket, Follower, Node, Shipper};
use crate::proxy::{self, Queued};
use crate::release::LiveRouting;
use crate::schedule::{self, Upkeep};
use crate::store::{DataFolder, Store};
use crate::telemetry::Metrics;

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
        let started_at = chrono::Utc::now();
        let access = Access::of_sidecar(&config, &folder)?;
        let bucket = config.fleet.as_ref().map(|fleet| Bucket::open(&fleet.bucket)).transpose()?;
        if let Some(variable) = &config.privacy.pseudonym_key_env {
            secret_in(variable).context("privacy.pseudonym_key_env gives no key")?;
        }
        let listen = config.listen.unwrap_or((Ipv4Addr::LOCALHOST, PROXY_PORT).into());
        let listener = TcpListener::bind(listen)
            .with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
        let proxy_address = listener.local_addr()?;
        let metrics = Arc::<Metrics>::default();
        let admin_listen = config.admin_listen.unwrap_or((Ipv4Addr::LOCALHOST, ADMIN_PORT).into());
        let admin = Arc::new(AdminServer::start(admin_listen, &config, access, metrics.clone()).await?);

        let routing = Arc::new(LiveRouting::open(folder.clone()));
        let (captures, queue) = proxy::queue(metrics.clone());
        let stop = CancellationToken::new();
        let proxy =
            proxy::start(&listener, &config, &routing.snapshot(), &routing.replicas, &captures, &stop)?;
        metrics.fleet_synced.set(bucket.as_ref().map_or(0, |_| started_at.timestamp()));
        let follower = Follower::default();
        let learning = Arc::new(Learning {
            config,
            folder,
            routing,
            metrics,
            admin: admin.clone(),
            bucket,
            follower,
            started_at,
        });
        tokio::spawn(stop.clone().run_until_cancelled_owned(learning.clone().keep_routing()));
        let runtime = tokio::runtime::Handle::current();
        let own_stop = stop.clone();
        let learning = spawn_blocking(move || runtime.block_on(learning.run(queue, own_stop)));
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
            tracing::warn!("some calls were not recorded, or not shipped, within {RECORDER_PATIENCE:?}");
        }
        self.admin.shut_down().await
    }
}

/// All but the proxy and the admin API.
struct Learning {
    config: Config,
    folder: DataFolder,
    routing: Arc<LiveRouting>,
    metrics: Arc<Metrics>,
    admin: Arc<AdminServer>,
    bucket: Option<Bucket>,
    follower: Follower,
    started_at: crate::model::Time,
}

impl Learning {
    /// It needs no store.
    async fn keep_routing(self: Arc<Self>) {
        let follow = async {
            if let Some(bucket) = self.bucket.as_ref().filter(|_| self.config.is_fleet_sidecar()) {
                self.follower.keep_following(bucket, &self.routing).await;
            }
        };
        let watch = async {
            if let Err(error) = self.routing.watch_replicas(&self.config, &self.metrics).await {
                tracing::error!("cannot watch the replicas: {error:#}");
            }
        };
        tokio::join!(follow, watch);
    }

    /// Ends when the proxy has stopped and its last call is recorded.
    async fn run(self: Arc<Self>, queue: Receiver<Queued>, stop: CancellationToken) {
        let Some(services) = self.clone().open_when_possible(&stop).await else { return };
        self.metrics.store_open.set(1);
        let metrics = self.metrics.clone();
        let recorder = services.recorder.clone();
        let recording = spawn_blocking(move || recorder.record_all(&queue, &metrics));
        let node = wiring::fleet_node(&services);
        let upkeep = wiring::upkeep(&services);
        let shipper = self.bucket.as_ref().filter(|_| self.config.is_fleet_sidecar()).map(|bucket| Shipper {
            bucket,
            node: &node,
            started_at: self.started_at,
        });
        let chores = async {
            match &shipper {
                Some(shipper) => self.ship(shipper, &upkeep).await,
                None => self.learn(&services, &node, &upkeep).await,
            }
        };
        stop.run_until_cancelled(chores).await;
        if let Err(error) = recording.await {
            tracing::error!("the recorder stopped early: {error}");
        }
        if let Some(shipper) = &shipper {
            shipper.ship_last().await;
        }
    }

    async fn learn(&self, services: &Services, node: &Arc<Node>, upkeep: &Arc<Upkeep>) {
        let lead_the_fleet = async {
            if let Some((bucket, settings)) = self.bucket.as_ref().zip(self.config.fleet.as_ref()) {
                fleet::learn(bucket, settings, node, &services.recorder).await;
            }
        };
        tokio::join!(
            schedule::follow(services.runner.clone(), &services.store, &services.config),
            upkeep.keep_up(),
            services.counter.clone().keep_counting(),
            wiring::notifier(services, &self.admin.url).keep_notifying(),
            lead_the_fleet,
        );
    }

    async fn ship(&self, shipper: &Shipper<'_>, upkeep: &Arc<Upkeep>) {
        let Some(settings) = &self.config.fleet else { return };
        let deliver = async {
            if settings.role == FleetRole::Courier {
                fleet::deliver(shipper.bucket, &self.follower, shipper.node).await;
            }
        };
        tokio::join!(shipper.keep_shipping(settings.ship_every), upkeep.keep_tending(), deliver);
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
        if !self.config.is_fleet_sidecar() {
            self.routing.reload();
        }
        self.admin.attach(self.config.clone(), store, &self.folder, self.routing.clone())
    }
}
