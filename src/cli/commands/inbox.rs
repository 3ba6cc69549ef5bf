//! The inbox's commands, and the way to the review pages.

use clap::Args;
use console::style;
use serde_json::Value;

use crate::api::Reply;
use crate::cli::client::{Client, segment};
use crate::cli::options::{Place, View};
use crate::cli::output::show;
use crate::cli::signals::stop_signal;
use crate::status::{Answer, Inbox, Question, QuestionKind};

#[derive(Args)]
pub struct Answering {
    /// The question's id, from `outrigger inbox`
    id: String,
    #[arg(ignore_case = true)]
    answer: Answer,
    /// Why, for the record of a promotion
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who, for the record of a promotion [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Replace an answer that was given before
    #[arg(long)]
    change: bool,
    #[command(flatten)]
    view: View,
}

pub async fn list(view: &View) -> anyhow::Result<()> {
    let Inbox { items, total } = Client::with(&view.place, async |client| client.get("inbox").await).await?;
    if view.json {
        return items.iter().try_for_each(show::json);
    }
    for Question { id, kind, agent, question, reason, answers: [one, other] } in &items {
        let reader = match kind {
            QuestionKind::Promotion => "explain",
            QuestionKind::Hack => "hacks",
            QuestionKind::Rubric => "rubric show",
            QuestionKind::Episode => "episodes",
        };
        show::labelled(style("? ".into()).yellow().bold(), &question.replace('\n', " "))?;
        show::indented(&format!(
            "agent {agent}\n{reason}\noutrigger {reader} {id}\noutrigger answer {id} {one}|{other}\n\n"
        ))?;
    }
    show::line(&match total - items.len() {
        _ if total == 0 => "nothing needs a person now".into(),
        0 => format!("{total} questions"),
        more => format!("{total} questions, of which {more} come as these are answered"),
    })
}

pub async fn answer(Answering { id, answer, reason, by, change, view }: Answering) -> anyhow::Result<()> {
    let reply = Reply { answer, reason, change, by: by.or_else(|| std::env::var("USER").ok()) };
    let post = async |client: &Client| {
        let id = client.whole_id(None, &id).await?;
        client.send(client.post(&format!("inbox/{}", segment(&id))).json(&reply)).await
    };
    let outcome: Value = Client::with(&view.place, post).await?;
    if view.json { show::json(&outcome) } else { show::line(outcome["effect"].as_str().unwrap_or_default()) }
}

/// With no sidecar on the folder, it serves the pages itself.
pub async fn review(place: &Place) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let offer = async |client: &Client| {
        // A browser sends no fragment to any server.
        show::line(&format!("the review pages are at {}/#token={}", client.url(), segment(client.token())))?;
        show::line("the link signs a browser in with your rights, so keep it to yourself")?;
        if let Some(services) = &client.own {
            show::line("no sidecar can record into this data folder until you press Ctrl-C")?;
            tokio::select! {
                () = stop => {}
                () = services.counter.clone().keep_counting() => {}
            }
        }
        Ok(())
    };
    Client::with(place, offer).await
}
