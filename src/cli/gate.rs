//! `outrigger gate FILE`: the gate's test, on a team's own scores.

use std::process::ExitCode;

use anyhow::Context;

use super::{args, show};
use crate::config::Config;
use crate::model::{Decision, Pair};
use crate::stats;

pub fn run(options: &args::Gate) -> anyhow::Result<ExitCode> {
    let alpha = Config::load(options.config.as_deref())?.gate.alpha;
    let path = options.file.display();
    let text = std::fs::read_to_string(&options.file)
        .with_context(|| format!("cannot read {path} as UTF-8 text"))?;
    let lines =
        (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
    let pairs = lines.map(|(number, line)| parse(line).with_context(|| format!("{path}: line {number}")));
    let evidence = stats::compare(&pairs.collect::<anyhow::Result<Vec<_>>>()?, alpha.get());
    if options.json {
        show::json(&evidence)?;
    } else {
        show::line(&show::evidence(&evidence))?;
    }
    Ok(if evidence.verdict == Decision::Promote { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn parse(line: &str) -> anyhow::Result<Pair> {
    let pair: Pair = serde_json::from_str(line).map_err(|error| {
        let fault = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow::anyhow!("{fault}; each line is an object with the strings `task` and `source`, and the scores `incumbent` and `candidate`")
    })?;
    for score in [pair.incumbent, pair.candidate].into_iter().flatten() {
        anyhow::ensure!(
            (0.0..=1.0).contains(&score),
            "the score {score} is out of range; scale scores to between 0 and 1"
        );
    }
    Ok(pair)
}
