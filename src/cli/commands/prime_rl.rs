//! A batch that prime-rl trains: the folder that `export --as verifiers` writes, and `collect`.
//!
//! The folder is a worker like any other. It holds one batch's lease, and gives that batch its checkpoint.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use reqwest::StatusCode;
use reqwest::multipart::{Form, Part};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::cli::client::Client;
use crate::cli::options::{Place, View, read_text};
use crate::cli::output::show;
use crate::embedded;
use crate::model::{Batch, BatchId, Checkpoint, Method, digest};
use crate::train::{Adapter, CONFIG_FILE, WEIGHTS_FILE};

const RUN_CONFIG: &str = "rl.toml";
const LEASE_FILE: &str = "lease.json";
const STEPS: u32 = 50;
const POLL: Duration = Duration::from_millis(500);
/// What PEFT puts before each weight's name, and prime-rl does not.
const PEFT_PREFIX: &str = "base_model.model.";

#[derive(Args)]
pub struct Collect {
    /// The folder that `export --as verifiers` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The run's folder, which holds `broadcasts` [default: the one that DIR/rl.toml names]
    #[arg(long, value_name = "DIR")]
    run: Option<PathBuf>,
    /// Keep the lease, and wait for the run's last step
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    view: View,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    worker: String,
    batch: BatchId,
}

#[derive(Deserialize)]
struct Leased {
    batch: Batch,
    seconds: u64,
}

/// What is read back from prime-rl's config.
#[derive(Deserialize)]
struct RunConfig {
    max_steps: u32,
    output_dir: PathBuf,
    run: RunName,
}

#[derive(Deserialize)]
struct RunName {
    name: String,
}

pub async fn export(client: &Client, folder: &Path, agent: Option<&str>) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", folder.display());
    fs::create_dir_all(folder).with_context(unwritable)?;
    ensure!(fs::read_dir(folder)?.next().is_none(), "{} is not empty; name a new folder", folder.display());
    let folder = folder.canonicalize()?;
    // So that a folder that is deleted and exported again gets its batch back.
    let worker = format!("prime-rl-{}", digest(&folder.to_string_lossy()));
    let Leased { batch, seconds } = lease(client, &worker, agent)
        .await?
        .context("no batch is free for a trainer; `outrigger run curate` makes one, or says why not")?;
    let algorithm = match batch.method {
        Method::Grpo => r#"type = "grpo""#.into(),
        Method::Echo { weight } => format!("type = \"echo\"\nroles.tool.alpha = {weight:?}"),
        _ => bail!(
            "{} is not for grpo or echo, so it needs outrigger's own worker, which can take it in {seconds} s",
            batch.id
        ),
    };
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let settings = [
        ("@ALGORITHM@", algorithm),
        ("@BATCH@", quoted(batch.id.as_ref())),
        ("@STEPS@", batch.pilot.as_ref().map_or(STEPS, |pilot| pilot.steps).to_string()),
        ("@OUTPUTS@", quoted(&folder.join("outputs").to_string_lossy())),
        ("@MODEL@", quoted(&batch.target.model)),
    ];
    let write = |name: &str, content: &str| {
        let path = folder.join(name);
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(path, content))
            .with_context(unwritable)
    };
    for (path, content) in embedded::taskset() {
        let name = path.trim_start_matches("taskset/");
        let fill = |text: String, (blank, value): &(&str, String)| text.replace(blank, value);
        match name.strip_suffix(".in") {
            Some(name) => write(name, &settings.iter().fold(content.to_owned(), fill))?,
            None => write(name, content)?,
        }
    }
    write(LEASE_FILE, &format!("{:#}\n", json!(Claim { worker, batch: batch.id.clone() })))?;
    let folder = folder.display();
    show::line(&format!(
        "{folder} holds {}, of {} tasks. In prime-rl's checkout, run:",
        batch.id,
        batch.tasks.len()
    ))?;
    show::line(&format!("  uv pip install --no-deps {folder}"))?;
    show::line(&format!("  uv run --no-sync rl @ {folder}/{RUN_CONFIG}"))?;
    show::line(&format!("and here, within {seconds} s if other workers are running:"))?;
    show::line(&format!("  outrigger collect {folder} --watch"))?;
    batch.parent.map_or(Ok(()), |parent| {
        show::line(&format!(
            "prime-rl starts from the base model, and not from {parent}, which its adapter must beat"
        ))
    })
}

async fn lease(client: &Client, worker: &str, agent: Option<&str>) -> anyhow::Result<Option<Leased>> {
    let response = client
        .post("leases")
        .json(&json!({"worker": worker, "agent": agent}))
        .send()
        .await?
        .error_for_status()?;
    Ok(match response.status() {
        StatusCode::NO_CONTENT => None,
        _ => Some(response.json().await?),
    })
}

pub async fn collect(options: &Collect) -> anyhow::Result<()> {
    let Collect { folder, run, watch, view } = options;
    let claim =
        read_text(&folder.join(LEASE_FILE)).context("name the folder that `export --as verifiers` wrote")?;
    let claim: Claim = serde_json::from_str(&claim).with_context(|| format!("{LEASE_FILE} is damaged"))?;
    let config: RunConfig = toml::from_str(&read_text(&folder.join(RUN_CONFIG))?)
        .with_context(|| format!("{RUN_CONFIG} must set max_steps, output_dir and run.name"))?;
    let broadcasts =
        run.clone().unwrap_or_else(|| config.output_dir.join(&config.run.name)).join("broadcasts");
    if *watch {
        let mut due = Instant::now();
        while newest_step(&broadcasts).is_none_or(|step| step < config.max_steps) {
            if Instant::now() >= due {
                due = Instant::now() + renew(&view.place, &claim).await? / 3;
            }
            tokio::time::sleep(POLL).await;
        }
    }
    let (step, Adapter { config, weights }) = newest_adapter(&broadcasts)?;
    let weights =
        with_peft_names(&weights).with_context(|| format!("step {step}'s {WEIGHTS_FILE} is damaged"))?;
    let form = Form::new().text("worker", claim.worker).text("from_base", "true");
    let form = form.part(CONFIG_FILE, Part::stream(config)).part(WEIGHTS_FILE, Part::bytes(weights));
    let path = format!("batches/{}/checkpoint", claim.batch);
    let register = async |client: &Client| client.send(client.post(&path).multipart(form)).await;
    let checkpoint: Checkpoint = Client::with(&view.place, register).await?;
    if view.json {
        return show::json(&checkpoint);
    }
    show::line(&format!("step {step} is {}; the next `gate` tries it", checkpoint.id))
}

/// Gives the lease's term. The store is let go between renewals, so that a sidecar can start.
async fn renew(place: &Place, Claim { worker, batch }: &Claim) -> anyhow::Result<Duration> {
    Client::with(place, async |client| {
        // With its own batch trained or withdrawn, the worker would be handed another.
        client.get::<Batch>(&format!("batches/{batch}")).await?;
        let is_untrained = |it: Checkpoint| {
            ensure!(it.batch != *batch, "{batch} already gave {}", it.id);
            Ok(())
        };
        client.for_each("checkpoints", is_untrained).await?;
        let leased = lease(client, worker, None).await?.filter(|leased| leased.batch.id == *batch);
        let leased =
            leased.with_context(|| format!("the lease of {batch} ran out, and another worker took it"))?;
        Ok(Duration::from_secs(leased.seconds))
    })
    .await
}

/// prime-rl writes `.finished` last, or `STABLE` up to its release 0.8. Its step 0 is the adapter before any training.
fn newest_step(broadcasts: &Path) -> Option<u32> {
    let is_whole =
        |step: &fs::DirEntry| [".finished", "STABLE"].iter().any(|mark| step.path().join(mark).exists());
    let whole = fs::read_dir(broadcasts).ok()?.flatten().filter(is_whole);
    let steps = whole.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("step_")?.parse().ok());
    steps.filter(|step| *step > 0).max()
}

fn newest_adapter(broadcasts: &Path) -> anyhow::Result<(u32, Adapter)> {
    loop {
        let step = newest_step(broadcasts).with_context(|| {
            format!(
                "{} has no finished step; pass --watch to wait, or --run if it is elsewhere",
                broadcasts.display()
            )
        })?;
        let folder = broadcasts.join(format!("step_{step}"));
        match Adapter::read(&folder) {
            Ok(adapter) => return Ok((step, adapter)),
            // A run deletes its older steps as it goes.
            Err(_) if newest_step(broadcasts) != Some(step) => {}
            Err(error) => bail!(
                "cannot read a LoRA adapter in {}: {error}; the run needs [trainer.model.lora]",
                folder.display()
            ),
        }
    }
}

/// vLLM takes either spelling, but PEFT leaves out a weight that lacks its prefix. None for a file that is
/// not whole safetensors.
fn with_peft_names(weights: &[u8]) -> Option<Vec<u8>> {
    let (length, rest) = weights.split_first_chunk()?;
    let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    let header: Map<String, Value> = serde_json::from_slice(header).ok()?;
    let end = header.values().filter_map(|tensor| tensor["data_offsets"][1].as_u64()).max();
    if end != Some(data.len() as u64) {
        return None;
    }
    let rename =
        |(name, tensor): (String, Value)| match name == "__metadata__" || name.starts_with(PEFT_PREFIX) {
            true => (name, tensor),
            false => (format!("{PEFT_PREFIX}{name}"), tensor),
        };
    let mut header = Value::Object(header.into_iter().map(rename).collect()).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    Some([&(header.len() as u64).to_le_bytes()[..], &header, data].concat())
}
