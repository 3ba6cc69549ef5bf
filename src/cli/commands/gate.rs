//! `outrigger gate FILE`: the statistical gates, on a team's own scores.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::de::IgnoredAny;

use crate::cli::options::read_text;
use crate::cli::output::{evidence, show};
use crate::config::Config;
use crate::gate;
use crate::model::{DEFAULT_AGENT, Decision, Pair};

const KEYS: [&str; 5] = ["task", "source", "slice", "incumbent", "candidate"];

#[derive(Args)]
pub struct Gate {
    /// JSON Lines of `task`, `source`, `slice`, `incumbent` and `candidate`
    file: PathBuf,
    /// Require proof that this slice loses less than this; may be repeated
    #[arg(long, value_name = "SLICE=MARGIN", value_parser = protected_slice)]
    protect: Vec<(String, f64)>,
    /// How many sources you will score in all, fixed before any score is seen. The test is then stronger, and
    /// takes them in the file's order, which must be random
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    planned_sources: usize,
    /// The agent whose protected slices in the config apply
    #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
    agent: String,
    /// A TOML config, for `gate.alpha` and `gate.protected`
    #[arg(long, value_name = "FILE", env = "OUTRIGGER_CONFIG")]
    config: Option<PathBuf>,
    /// Print the evidence as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Gate) -> anyhow::Result<ExitCode> {
    let config = Config::load(options.config.as_deref())?.gate;
    let alpha = config.alpha.get();
    let mut margins = config.margins(&options.agent);
    margins.extend(options.protect.iter().cloned());
    let path = options.file.display();
    let text = read_text(&options.file)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let pairs = lines.map(|(number, line)| parse(line).with_context(|| format!("{path}: line {number}")));
    let mut pairs = pairs.collect::<anyhow::Result<Vec<_>>>()?;
    spell_slices_alike(&mut pairs, margins.keys());
    let terms = gate::HarmTerms { margins, ..gate::HarmTerms::default() };
    let gates =
        vec![gate::improvement(&pairs, alpha, options.planned_sources), gate::harm(&pairs, alpha, &terms)];
    let evidence = gate::decide(gates, gate::scores(&pairs, alpha, options.planned_sources));
    if options.json {
        show::json(&evidence)?;
    } else {
        show::line(&evidence::evidence(&evidence))?;
    }
    Ok(if evidence.verdict == Decision::Promote { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn protected_slice(text: &str) -> Result<(String, f64), String> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(slice, margin)| Some((slice.to_owned(), margin.trim().parse().ok()?)));
    let is_share = |(_, margin): &(_, f64)| *margin > 0.0 && *margin < 1.0;
    parsed
        .filter(is_share)
        .ok_or("give a slice and a margin above 0 and below 1, such as billing=0.05".into())
}

/// "Billing" and "billing " are one slice. Apart, each might be too small to show its harm.
fn spell_slices_alike<'a>(pairs: &mut [Pair], protected: impl Iterator<Item = &'a String>) {
    let plain = |slice: &str| {
        slice.replace(['-', '_'], " ").split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
    };
    let mut spellings: BTreeMap<_, _> = protected.map(|slice| (plain(slice), slice.clone())).collect();
    for pair in pairs {
        let spell =
            |slice: &String| spellings.entry(plain(slice)).or_insert_with(|| slice.trim().into()).clone();
        pair.slices = Vec::from_iter(BTreeSet::from_iter(pair.slices.iter().map(spell)));
    }
}

fn parse(line: &str) -> anyhow::Result<Pair> {
    let pair: Pair = serde_json::from_str(line).map_err(|error| {
        let fault = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow::anyhow!("{fault}; each line is an object with the strings `task` and `source`, and the scores `incumbent` and `candidate`")
    })?;
    let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(line)?;
    if let Some(key) = keys.keys().find(|key| !KEYS.contains(&key.as_str())) {
        anyhow::bail!(
            "no gate reads the key {key:?}; if it names slices, name it `slice`, and else leave it out"
        );
    }
    for score in [pair.incumbent, pair.candidate].into_iter().flatten() {
        anyhow::ensure!(
            (0.0..=1.0).contains(&score),
            "the score {score} is out of range; scale scores to between 0 and 1"
        );
    }
    Ok(pair)
}
