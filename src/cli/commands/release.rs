//! The commands that change who answers, and those that show why and how.

use std::io::Write;

use anyhow::Context;
use clap::Args;

use crate::api::{Taken, Text};
use crate::cli::client::{Client, segment};
use crate::cli::options::{Place, View};
use crate::cli::output::{evidence, show};
use crate::model::Step;
use crate::release::{Act, Order, Origin};
use crate::status::{Explanation, StallKind, Status};

#[derive(Args)]
pub struct Signed {
    /// A checkpoint's id
    checkpoint: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Args)]
struct Signature {
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Who, for the record [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    view: View,
}

#[derive(Args)]
pub struct Promote {
    /// A checkpoint's id [default: the one that has passed the gates, and is not released]
    checkpoint: Option<String>,
    #[command(flatten)]
    signature: Signature,
    /// Even if it has not passed the gates
    #[arg(long, requires = "checkpoint")]
    force: bool,
    /// Give it all the traffic, with no shadow or canary
    #[arg(long)]
    now: bool,
}

#[derive(Args)]
#[command(mut_arg("checkpoint", |it| it.help("The live checkpoint's id, or `base`")))]
pub struct Pin {
    #[command(flatten)]
    signed: Signed,
    /// With `base`: whose
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// With `base`: which
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

pub async fn promote(Promote { checkpoint, signature, force, now }: Promote) -> anyhow::Result<()> {
    let checkpoint = match checkpoint {
        Some(given) => given,
        None => Client::with(&signature.view.place, the_one_that_passed).await?,
    };
    send(Order { force, now, ..signature.order(Act::Promote, checkpoint)? }, &signature.view).await
}

async fn the_one_that_passed(client: &Client) -> anyhow::Result<String> {
    let Status { stalls, .. } = client.get("status").await?;
    let waiting = stalls.into_iter().filter(|stall| stall.kind == StallKind::NotReleased);
    let passed = Vec::from_iter(waiting.filter_map(|stall| Some(stall.checkpoint?.to_string())));
    match &passed[..] {
        [id] => Ok(id.clone()),
        [] => anyhow::bail!(
            "no checkpoint has passed the gates and awaits release; `outrigger status` says what is next"
        ),
        _ => anyhow::bail!("several checkpoints have passed the gates; name one of {}", passed.join(", ")),
    }
}

pub async fn pin(act: Act, Pin { signed, agent, model }: Pin) -> anyhow::Result<()> {
    let Signed { checkpoint, signature } = signed;
    send(Order { agent, model, ..signature.order(act, checkpoint)? }, &signature.view).await
}

pub async fn act(act: Act, Signed { checkpoint, signature }: Signed) -> anyhow::Result<()> {
    send(signature.order(act, checkpoint)?, &signature.view).await
}

impl Signature {
    fn order(&self, act: Act, checkpoint: String) -> anyhow::Result<Order> {
        let by = self
            .by
            .clone()
            .or_else(|| std::env::var("USER").ok())
            .context("pass --by, to say who does this")?;
        let reason = self.reason.clone();
        Ok(Order { act, checkpoint, by, reason, force: false, now: false, agent: None, model: None })
    }
}

async fn send(order: Order, view: &View) -> anyhow::Result<()> {
    let post = async |client: &Client| {
        let checkpoint = client.whole_id(Some("checkpoint"), &order.checkpoint).await?;
        let taken = client.send(client.post("releases").json(&Order { checkpoint, ..order })).await?;
        Ok((taken, client.own.is_some()))
    };
    let (Taken { releases }, has_no_sidecar) = Client::with(&view.place, post).await?;
    if has_no_sidecar && releases.last().is_some_and(|it| matches!(it.step, Step::Shadow | Step::Canary)) {
        show::aside("its trial needs `outrigger serve` and live traffic; `promote --now` skips the trial");
    }
    releases.iter().try_for_each(|release| {
        if view.json { show::json(release) } else { show::line(&release.to_string()) }
    })
}

pub async fn diff(checkpoint: &str, place: &Place) -> anyhow::Result<()> {
    let get = async |client: &Client| {
        client.get(&format!("checkpoints/{}/diff", client.id_segment("checkpoint", checkpoint).await?)).await
    };
    let Text { text } = Client::with(place, get).await?;
    // Tabs and line ends must stay as they are, for the diff to apply.
    let is_unsafe = |character: char| character.is_control() && !"\t\r\n".contains(character);
    Ok(std::io::stdout().write_all(text.replace(is_unsafe, "\u{fffd}").as_bytes())?)
}

pub async fn explain(id: &str, view: &View) -> anyhow::Result<()> {
    let get = async |client: &Client| {
        client.get(&format!("explain/{}", segment(&client.whole_id(None, id).await?))).await
    };
    let explanation: Explanation = Client::with(&view.place, get).await?;
    if view.json {
        return show::json(&explanation);
    }
    let line = |Origin { id, summary, .. }: &Origin, depth| {
        show::line(&format!("{}{id}: {summary}", "  ".repeat(depth)))
    };
    explanation.origins.iter().try_for_each(|origin| line(origin, origin.depth))?;
    if !explanation.led_to.is_empty() {
        show::line("\nIt led to:")?;
        explanation.led_to.iter().try_for_each(|origin| line(origin, 1))?;
    }
    if explanation.not_shown > 0 {
        show::line(&format!("  and {} more", explanation.not_shown))?;
    }
    explanation
        .verdicts
        .iter()
        .try_for_each(|verdict| show::line(&format!("\n{}", evidence::verdict(verdict))))
}
