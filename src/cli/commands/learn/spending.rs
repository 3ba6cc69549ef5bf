//! What the loop will ask of models, said before it does.

use super::agenda::{begin_cycle, preparing_jobs};
use super::display::Display;
use crate::cli::client::Client;
use crate::cli::output::forecast;
use crate::model::{Job, MethodName};
use crate::schedule::DryRun;
use crate::status::{Agenda, Status};
use crate::train::MOST_FORM_ROLLOUTS;

pub async fn dry_run(
    client: &Client,
    method: Option<MethodName>,
    display: &impl Display,
) -> anyhow::Result<()> {
    let _connection = begin_cycle(client, method).await?;
    let agenda: Agenda = client.get("cycle/agenda").await?;
    display.say(&of_preparing(client, &agenda).await?);
    display.say(&of_learning(client, &agenda).await?);
    let Status { episodes, mined, tasks, .. } = client.get("status").await?;
    if mined < episodes || tasks == 0 {
        display.say(&format!(
            "That counts the {tasks} tasks that exist. To count those of new episodes too, first run the jobs \
             mine, draft and synthesize with `outrigger run`."
        ));
    }
    Ok(())
}

/// The jobs up to the tasks, which spend only through plugins.
pub async fn of_preparing(client: &Client, agenda: &Agenda) -> anyhow::Result<String> {
    if agenda.tries_own_model {
        return Ok("No [models] are set, so the agent's own model is tried as a judge, on 16 episodes at first. If it \
                   qualifies, it also judges and writes, within llm.daily_tokens. judges.own_model = false prevents that."
            .into());
    }
    if !agenda.has_models {
        return Ok("Finding failures and making tasks will ask no model.".into());
    }
    let mut lines = vec!["Finding failures and making tasks will spend:".to_owned()];
    for job in preparing_jobs(agenda) {
        lines.push(row(job, &of_job(client, job).await?));
    }
    Ok(lines.join("\n"))
}

/// The rest.
pub async fn of_learning(client: &Client, agenda: &Agenda) -> anyhow::Result<String> {
    if agenda.trainable.is_empty() {
        return Ok(format!(
            "Learning needs {} training tasks, and samples nothing until then.",
            agenda.tasks_needed
        ));
    }
    let choosing =
        format!("up to {MOST_FORM_ROLLOUTS} rollouts on the agent's model, to choose the examples' form");
    let training = match agenda.method {
        MethodName::Examples => &choosing,
        MethodName::Prompt => {
            "up to the worker's --prompt-rollouts on the agent's model, and some reflections"
        }
        _ => "the worker samples from its own copy of the model; a judge in a rubric is asked as it scores",
    };
    let lines = [
        format!("Learning by {} will spend:", agenda.method),
        row(Job::Calibrate, &of_job(client, Job::Calibrate).await?),
        row("train", training),
        row(Job::Gate, &format!("up to {}", in_words(&client.get("cycle/next-gate").await?))),
    ];
    Ok(lines.join("\n"))
}

async fn of_job(client: &Client, job: Job) -> anyhow::Result<String> {
    Ok(in_words(&client.get(&format!("jobs/{job}/dry-run")).await?))
}

fn in_words(dry_run: &DryRun) -> String {
    forecast::lines(dry_run).join("; ")
}

fn row(stage: impl ToString, text: &str) -> String {
    format!("  {:<11} {text}", stage.to_string())
}
