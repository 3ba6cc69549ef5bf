//! `outrigger eval` and `outrigger rollout`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use crate::cli::client::{Client, segment};
use crate::cli::options::View;
use crate::cli::output::{detail, forecast, progress, show};
use crate::model::{Estimate, Evaluation, Rollout, RolloutEnding, SliceEvaluation};
use crate::rollout::{EvalRequest, ReplayedRollout};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    request: EvalRequest,
    /// Estimate its calls, tokens and cost, and sample nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    view: View,
}

#[derive(Args)]
pub struct ShowRollout {
    id: String,
    /// Play its replies again in today's world; exits with 1 if anything differs
    #[arg(long)]
    replay: bool,
    #[command(flatten)]
    view: View,
}

pub async fn run(Eval { request, dry_run, view }: &Eval) -> anyhow::Result<()> {
    let evaluate = async |client: &Client| {
        let request = &with_whole_ids(client, request).await?;
        if *dry_run {
            return forecast::print(
                &client.send(client.post("evals/dry-run").json(request)).await?,
                view.json,
            );
        }
        let evaluation: Evaluation =
            progress::following(client, "playing", client.send(client.post("evals").json(request))).await?;
        if view.json {
            show::json(&evaluation)?
        } else {
            table(&evaluation)?
        }
        let has_scores = evaluation.slices[0].rewards.iter().all(Option::is_some);
        let why = evaluation
            .failure
            .unwrap_or("`outrigger rollout ID` says why of each; --json has the ids".into());
        anyhow::ensure!(has_scores, "a policy has no scored rollout: {why}");
        Ok(())
    };
    Client::with(&view.place, evaluate).await
}

/// A policy may be a model's name, so a part of a checkpoint's id must start with `checkpoint-`.
async fn with_whole_ids(client: &Client, request: &EvalRequest) -> anyhow::Result<EvalRequest> {
    let mut request = request.clone();
    for policy in request.policies.iter_mut().filter(|policy| policy.starts_with("checkpoint-")) {
        *policy = client.whole_id(Some("checkpoint"), policy).await?;
    }
    if let Some(batch) = &mut request.batch {
        *batch = client.whole_id(Some("batch"), batch).await?;
    }
    Ok(request)
}

fn table(Evaluation { policies, slices, unplayable, failure, .. }: &Evaluation) -> anyhow::Result<()> {
    let is_pair = policies.len() == 2;
    let cell =
        |estimate: &Option<Estimate>| format!("{:21}", estimate.map_or("-".into(), |it| it.to_string()));
    for (letter, policy) in ('A'..).zip(policies) {
        show::line(&format!("{letter} is {policy}"))?;
    }
    let heads =
        ('A'..).zip(policies).map(|(letter, _)| format!("{letter:21}  UNSCORED  ")).collect::<String>();
    let gain = if is_pair { format!("{:21}  ", "B - A") } else { String::new() };
    show::line(&format!("TASKS  SOURCES  {heads}{gain}SLICE"))?;
    for SliceEvaluation { slice, tasks, sources, rewards, unscored, gain } in slices {
        let scores = rewards
            .iter()
            .zip(unscored)
            .map(|(reward, share)| format!("{}  {:7.0}%  ", cell(reward), 100.0 * share));
        let gain = if is_pair { cell(gain) + "  " } else { String::new() };
        let slice = slice.as_deref().unwrap_or("(all)").replace('\n', " ");
        show::line(&format!("{tasks:5}  {sources:7}  {}{gain}{slice}", scores.collect::<String>()))?;
    }
    if *unplayable > 0 {
        show::line(&format!(
            "{unplayable} tasks were left out, since their reference does not pass in their world"
        ))?;
    }
    failure.iter().try_for_each(|failure| show::line(failure))
}

pub async fn rollout(ShowRollout { id, replay, view }: &ShowRollout) -> anyhow::Result<ExitCode> {
    let fetch = async |client: &Client| {
        let id = &client.whole_id(Some("rollout"), id).await?;
        if !replay {
            let rollout: Rollout = client.get(&format!("rollouts/{}", segment(id))).await?;
            return if view.json { show::json(&rollout) } else { transcript(&rollout) }.map(|()| true);
        }
        let replayed: ReplayedRollout =
            client.send(client.post("env/replay").json(&json!({"rollout": id}))).await?;
        if view.json {
            show::json(&replayed)?;
        } else {
            transcript(&replayed.rollout)?;
            show::line(if replayed.same {
                "the replay is the same"
            } else {
                "the replay differs from what is stored"
            })?;
        }
        Ok(replayed.same)
    };
    Ok(if Client::with(&view.place, fetch).await? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn transcript(rollout: &Rollout) -> anyhow::Result<()> {
    show::line(&format!("after the opening of {}", rollout.task))?;
    rollout.transcript.iter().try_for_each(|message| show::line(&detail::message(message)))?;
    show::line(&match &rollout.ending {
        None => "it is under way".into(),
        Some(RolloutEnding::Done) => "it is done".into(),
        Some(RolloutEnding::OutOfTurns) => "it ran out of turns".into(),
        Some(RolloutEnding::OutOfTokens) => "it ran out of tokens".into(),
        Some(RolloutEnding::LeftTheWorld { reason }) => format!("it left what the world knows: {reason}"),
    })?;
    rollout.scores.iter().try_for_each(|score| {
        let value = score.value.map_or("-".into(), |value| format!("{value:.2}"));
        show::indented(&format!("{value:4}  {}: {}", score.criterion, score.reason))
    })
}
