//! What the review pages draw, for a terminal.

use clap::Args;
use serde_json::Value;

use crate::cli::client::{Client, segment};
use crate::cli::options::View;
use crate::cli::output::detail::cell;
use crate::cli::output::{detail, show};

const BAR_WIDTH: f64 = 40.0;

#[derive(Args)]
pub struct Timeline {
    /// Only this agent's episodes
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    view: View,
}

pub async fn timeline(Timeline { agent, view }: &Timeline) -> anyhow::Result<()> {
    let query = agent.as_deref().map(|agent| format!("?agent={}", segment(agent))).unwrap_or_default();
    print(view, &format!("timeline{query}"), |timeline| {
        // Agents fail at different rates, so a sum of them would move with their shares of the traffic.
        let mut lines = Vec::new();
        for stretch in items(&timeline["stretches"]) {
            lines.push(match &stretch["began_with"] {
                Value::Null => format!("agent {}", cell(&stretch["agent"])),
                change => {
                    format!(
                        "{:.19}  {}: {}",
                        cell(&change["at"]),
                        cell(&change["step"]),
                        cell(&change["checkpoint"])
                    )
                }
            });
            lines.extend(items(&stretch["points"]).map(|point| {
                let counts = format!("{} of {}", point["failed"], point["mined"]);
                let rate = &point["rate"];
                let drawn = bar(rate["value"].as_f64());
                format!("{:.19}  {counts:>16} failed  {:<21}{drawn}", cell(&point["at"]), cell(rate))
            }));
        }
        lines
    })
    .await
}

pub async fn histogram(view: &View) -> anyhow::Result<()> {
    print(view, "search/tasks", |found| {
        let counts = |it: &Value| [0, 1].map(|side| it[side].as_u64().unwrap_or_default());
        let bars = Vec::from_iter(items(&found["histogram"]).map(counts));
        let most = bars.iter().map(|[within, outside]| within + outside).max().unwrap_or(0).max(1);
        let line = |(tenth, [within, outside]): (usize, &[u64; 2])| {
            let from = 10 * tenth;
            let to = 10 * tenth + 10;
            let all = within + outside;
            format!(
                "{from:>2} to {to:>3}% pass  {all:>6} tasks, {within:>6} in band  {}",
                bar(Some(all as f64 / most as f64))
            )
        };
        bars.iter().enumerate().map(line).collect()
    })
    .await
}

pub async fn side_by_side(checkpoint: &str, task: &str, view: &View) -> anyhow::Result<()> {
    let get = async |client: &Client| {
        let checkpoint = client.id_segment("checkpoint", checkpoint).await?;
        let task = client.id_segment("task", task).await?;
        client.get(&format!("verdicts/{checkpoint}/tasks/{task}")).await
    };
    let both: Value = Client::with(&view.place, get).await?;
    if view.json { show::json(&both) } else { show::line(detail::record(&both).trim_end()) }
}

async fn print(view: &View, path: &str, lines: impl Fn(&Value) -> Vec<String>) -> anyhow::Result<()> {
    let answer: Value = Client::with(&view.place, async |client| client.get(path).await).await?;
    if view.json {
        show::json(&answer)
    } else {
        lines(&answer).iter().try_for_each(|it| show::line(it.trim_end()))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn bar(share: Option<f64>) -> String {
    "#".repeat((BAR_WIDTH * share.unwrap_or(0.0)).ceil() as usize)
}
