//! The admin API of whichever process holds the store.

use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::wiring::services;
use crate::api::{
    Access, Admin, Services, {self},
};
use crate::config::Config;
use crate::release::LiveRouting;
use crate::store::{DataFolder, Store};
use crate::telemetry::Metrics;

const PATIENCE: Duration = Duration::from_secs(2);

/// The content of `owner.json`: how to reach the process that holds the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Owner {
    pub url: String,
    pub token: String,
}

impl Owner {
    /// Also gives a shared lock on the file. While it is held, an owner that is only a command stays up.
    pub fn visit(folder: &DataFolder) -> Option<(Self, File)> {
        let file = File::open(folder.owner()).ok()?;
        file.try_lock_shared().ok()?;
        Some((serde_json::from_reader(&file).ok()?, file))
    }

    /// Waits until no command is visiting, and keeps others out while the result is held.
    pub async fn await_visitors(folder: &DataFolder) -> anyhow::Result<File> {
        let file = File::open(folder.owner())?;
        Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await??)
    }
}

pub struct AdminServer {
    pub url: String,
    admin: Arc<Admin>,
    stop: CancellationToken,
    serving: std::sync::Mutex<Option<JoinHandle<std::io::Result<()>>>>,
}

impl AdminServer {
    /// Only the probes work until `attach`.
    pub async fn start(
        address: SocketAddr,
        config: &Config,
        access: Access,
        metrics: Arc<Metrics>,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; choose another with --admin-listen"))?;
        let mut reachable = listener.local_addr()?;
        if reachable.ip().is_unspecified() {
            reachable.set_ip(if reachable.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let admin = Arc::new(Admin { metrics, access, services: OnceLock::new() });
        let stop = CancellationToken::new();
        let routes = api::router(admin.clone(), config.is_fleet_sidecar());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let serving = Some(tokio::spawn(serving.into_future())).into();
        Ok(Self { url: format!("http://{reachable}"), admin, stop, serving })
    }

    /// Opens the routes on a store that this process now holds, and tells other processes where they are.
    pub fn attach(
        &self,
        config: Config,
        store: Store,
        folder: &DataFolder,
        routing: Arc<LiveRouting>,
    ) -> anyhow::Result<Services> {
        let services = services(config, store, routing, self.admin.metrics.clone())?;
        let path = folder.owner();
        let owner = Owner { url: self.url.clone(), token: self.admin.access.owners_token.clone() };
        folder
            .replace(&path, &serde_json::to_vec(&owner)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(self.admin.services.get_or_init(|| services).clone())
    }

    /// None until `attach`.
    pub fn owner(&self) -> Option<Owner> {
        self.admin.services.get()?;
        Some(Owner { url: self.url.clone(), token: self.admin.access.owners_token.clone() })
    }

    /// Gives requests in flight some time to finish, then flushes the store.
    pub async fn shut_down(&self) -> anyhow::Result<()> {
        self.stop.cancel();
        if let Some(serving) = self.serving.lock().ok().and_then(|mut serving| serving.take()) {
            // A run that is cut short resumes the next time.
            let _ = tokio::time::timeout(PATIENCE, serving).await;
        }
        if let Some(Services { store, .. }) = self.admin.services.get() {
            store.flush()?;
            // A file left behind does no harm: it is only read while the store is locked.
            let _ = std::fs::remove_file(store.folder().owner());
        }
        Ok(())
    }
}
