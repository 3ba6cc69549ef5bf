//! `outrigger serve`: the sidecar, until it is asked to stop.

use std::net::SocketAddr;

use clap::Args;

use crate::app::Sidecar;
use crate::cli::options::Place;
use crate::cli::signals::stop_signal;
use crate::config::{Config, Upstream};

#[derive(Args)]
#[command(mut_arg("admin_url", |flag| flag.hide(true)))]
pub struct Serve {
    /// The model server that the agent calls today
    #[arg(long, value_name = "URL")]
    upstream: Option<Upstream>,
    /// Where the agent's calls come in [default: 127.0.0.1:7410]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Where the admin API listens [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    #[command(flatten)]
    place: Place,
}

pub async fn run(options: Serve) -> anyhow::Result<()> {
    let Serve { upstream, listen, admin_listen, place } = options;
    let stop = stop_signal()?;
    let mut file = place.config_over(Default::default())?;
    // So that `learn` and the jobs find the server once this sidecar has stopped.
    file.overrides.extend(upstream.as_ref().map(|url| ("OUTRIGGER__UPSTREAM".into(), url.to_string())));
    let config = Config {
        upstream: upstream.or(file.upstream),
        listen: listen.or(file.listen),
        admin_listen: admin_listen.or(file.admin_listen),
        ..file
    };
    let sidecar = Sidecar::start(config, place.folder()?).await?;
    tracing::info!("the agent's base URL is http://{}/v1", sidecar.proxy_address);
    tracing::info!("the admin API is at {}", sidecar.admin_url());
    tracing::info!("`outrigger review` gives a link to the review pages");
    stop.await;
    sidecar.shut_down().await
}
