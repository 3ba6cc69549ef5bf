//! Tells people of each promotion and rollback, and when the inbox has something new.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use url::Url;

use super::census::{Counter, last_run_end};
use super::inbox::{Inbox, Question, QuestionKind, inbox};
use crate::config::Config;
use crate::llm;
use crate::model::*;
use crate::plugin::Plugins;
use crate::release::{LiveRouting, Verdicts};
use crate::store::{self, Store};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const READ_INBOX_EVERY: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
const PATIENCE: Duration = Duration::from_secs(10);
/// The subjects that mark when a webhook was first set, and when it was last told of the inbox.
const START: &str = "start";
const INBOX: &str = "inbox";

struct Notice {
    /// What counts as told once it is delivered.
    subjects: Vec<String>,
    body: Value,
}

pub struct Notifier {
    pub store: Store,
    pub config: Arc<Config>,
    pub routing: Arc<LiveRouting>,
    pub plugins: Arc<Plugins>,
    pub counter: Arc<Counter>,
    /// Why the last notice was not delivered.
    pub fault: Arc<arc_swap::ArcSwapOption<String>>,
    pub admin_url: String,
}

impl Notifier {
    /// Runs for ever. A notice is sent until it is taken, so it may come twice.
    pub async fn keep_notifying(self) {
        let Some(url) = self.config.webhook.url.clone() else {
            // A webhook that is set again is owed nothing of the time between.
            return drop(self.store.remove::<Notified>(START));
        };
        let notifier = Arc::new(self);
        let mut pause = LOOK_EVERY;
        let mut inbox_read = None;
        loop {
            let fault = notifier.clone().deliver(&url, &mut inbox_read).await.err();
            let fault = fault.map(|error| format!("the webhook was not told, and is tried again: {error:#}"));
            fault.iter().for_each(|fault| tracing::warn!("{fault}"));
            pause = if fault.is_some() { LONGEST_PAUSE.min(2 * pause) } else { LOOK_EVERY };
            notifier.fault.store(fault.map(Arc::new));
            tokio::time::sleep(pause).await;
        }
    }

    /// Where the review pages are, with no slash at the end.
    fn pages(&self) -> &str {
        self.config.review.url.as_ref().map_or(self.admin_url.as_str(), Url::as_str).trim_end_matches('/')
    }

    /// `inbox_read` has when the inbox was last read, and the end of the last run before that.
    async fn deliver(
        self: Arc<Self>,
        url: &Url,
        inbox_read: &mut Option<(Instant, Option<Time>)>,
    ) -> anyhow::Result<()> {
        self.clone().tell(url, |notifier| Ok(notifier.of_releases()?)).await?;
        let ran_at = last_run_end(&self.store)?;
        if inbox_read.is_none_or(|(at, seen)| seen != ran_at || at.elapsed() >= READ_INBOX_EVERY) {
            self.tell(url, |notifier| Ok(Vec::from_iter(notifier.of_inbox()?))).await?;
            *inbox_read = Some((Instant::now(), ran_at));
        }
        Ok(())
    }

    async fn tell(
        self: Arc<Self>,
        url: &Url,
        gather: fn(&Self) -> anyhow::Result<Vec<Notice>>,
    ) -> anyhow::Result<()> {
        let store = &self.store;
        let notifier = self.clone();
        for Notice { subjects, body } in tokio::task::spawn_blocking(move || gather(&notifier)).await?? {
            self.post(url, &body).await?;
            subjects.into_iter().try_for_each(|subject| mark(store, subject).map(drop))?;
            store.flush()?;
        }
        Ok(())
    }

    async fn post(&self, url: &Url, body: &Value) -> anyhow::Result<()> {
        let key = llm::api_key(self.config.webhook.api_key_env.as_ref())?;
        let request =
            key.iter().fold(llm::client(PATIENCE)?.post(url.clone()), |it, key| it.bearer_auth(key));
        // A chat service's URL is its secret.
        let response = request.json(body).send().await.map_err(reqwest::Error::without_url);
        let status = response.context("check webhook.url")?.status();
        ensure!(status.is_success(), "it answered {status}; check webhook.url and webhook.api_key_env");
        Ok(())
    }

    fn of_releases(&self) -> store::Result<Vec<Notice>> {
        let store = &self.store;
        let mut notices = Vec::new();
        let start = store.get(START)?.map_or_else(|| mark(store, START.into()), Ok)?.at;
        for release in store.all::<Release>() {
            let release = release?;
            let (event, checkpoint) = match (release.step, &release.checkpoint) {
                (Step::Live, Some(id)) => ("promotion", id),
                (Step::Rollback, Some(id)) => ("rollback", id),
                _ => continue,
            };
            if release.at >= start && store.get::<Notified>(&release.id)?.is_none() {
                // A chat service reads `text` as markup, so it quotes no name or reason.
                let link = format!("{}/promotions/{checkpoint}", self.pages());
                let text = format!("outrigger: {checkpoint} is {}. {link}", release.step.state());
                let body =
                    json!({"id": release.id, "event": event, "text": text, "link": link, "release": release});
                notices.push(Notice { subjects: vec![release.id.to_string()], body });
            }
        }
        Ok(notices)
    }

    /// A promotion is told of at once. Other questions wait for `webhook.inbox_every`.
    fn of_inbox(&self) -> anyhow::Result<Option<Notice>> {
        let store = &self.store;
        let verdicts = Verdicts { store, config: &self.config, session: &self.plugins.session(None)? };
        let Inbox { items, total } = inbox(verdicts, &self.routing, &*self.counter.census()?)?;
        let mut subjects = Vec::new();
        let mut is_urgent = false;
        for Question { id, kind, .. } in &items {
            // A verdict that has lapsed is signed again.
            let subject = digest(&(id, store.get::<Verdict>(id)?.map(|verdict| verdict.at)));
            if store.get::<Notified>(&subject)?.is_none() {
                is_urgent |= *kind == QuestionKind::Promotion;
                subjects.push(subject);
            }
        }
        let since = store
            .get::<Notified>(INBOX)?
            .map(|notified| (chrono::Utc::now() - notified.at).to_std().unwrap_or_default());
        if subjects.is_empty() || !is_urgent && since.is_some_and(|it| it < self.config.webhook.inbox_every) {
            return Ok(None);
        }
        let link = format!("{}/inbox", self.pages());
        let urgency = if is_urgent { ", and one is a promotion to sign" } else { "" };
        let questions = Vec::from_iter(items.iter().map(|it| json!({"id": it.id, "kind": it.kind})));
        let body = json!({
            "id": format!("inbox-{}", digest(&subjects)),
            "event": "inbox",
            "text": format!("outrigger: {total} questions wait in the inbox{urgency}. {link}"),
            "link": link,
            "questions": questions,
            "total": total,
        });
        subjects.push(INBOX.into());
        Ok(Some(Notice { subjects, body }))
    }
}

fn mark(store: &Store, subject: String) -> store::Result<Notified> {
    let notified = Notified { subject, at: chrono::Utc::now() };
    store.put(&notified).map(|()| notified)
}
