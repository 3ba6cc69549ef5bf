//! The contract's imports. Each checks its grant, and passes its answer through the journal.

use futures_util::future::join_all;
use rand::Rng;

use super::bindings::outrigger::plugin::{ambient, episodes, llm, log, settings};
use super::host::Host;
use super::wit::{self, Refusal};
use crate::config::Grant;

const MOST_AT_ONCE: usize = 256;

type Result<T> = std::result::Result<T, Refusal>;

impl wit::Host for Host {}

impl log::Host for Host {
    async fn write(&mut self, line: String) -> Result<()> {
        self.require(Grant::Log)?;
        let full = || Refusal::BadRequest("the log is full; log less, or raise plugins.log_limit_kib".into());
        self.log.append((line + "\n").as_bytes()).then_some(()).ok_or_else(full)
    }
}

impl settings::Host for Host {
    async fn get(&mut self, key: String) -> Result<Option<String>> {
        self.require(Grant::Settings)?;
        Ok(self.context.capabilities.settings.get(&key).cloned())
    }
}

impl ambient::Host for Host {
    async fn now(&mut self) -> u64 {
        self.context.at.timestamp_millis().unsigned_abs()
    }

    async fn random(&mut self) -> u64 {
        self.random.next_u64()
    }
}

impl episodes::Host for Host {
    async fn browse(&mut self, before: Option<String>, limit: u32) -> Result<Vec<episodes::Summary>> {
        self.require(Grant::Episodes)?;
        let live = self.services()?.map(|services| services.browse(before.as_deref(), limit));
        self.answer(&("browse", before, limit), live)
    }

    async fn get(&mut self, id: String) -> Result<Option<wit::MinedEpisode>> {
        self.require(Grant::Episodes)?;
        let live = self.services()?.map(|services| services.episode(&id));
        self.answer(&("get", id), live)
    }
}

impl llm::Host for Host {
    async fn models(&mut self, role: String) -> Result<Vec<llm::Model>> {
        self.require_role(&role)?;
        let live = self.services()?.map(|services| services.describe_models(&role));
        self.answer(&("models", role), live)
    }

    async fn complete(&mut self, requests: Vec<llm::Request>) -> Vec<Result<String>> {
        if let Err(refusal) = few(requests.len()).and(self.services().map(drop)) {
            return vec![Err(refusal); requests.len()];
        }
        let grants: Vec<_> = requests.iter().map(|request| self.require_role(&request.role)).collect();
        let granted = requests.iter().zip(&grants).filter(|(_, grant)| grant.is_ok());
        let granted: Vec<_> = granted.map(|(request, _)| request).collect();
        let timer = self.timer.clone();
        let replies = match self.services() {
            Ok(Some(services)) => {
                let services = &*services;
                let asked: Vec<_> = granted.into_iter().map(|request| services.complete(request)).collect();
                timer.waiting(join_all(asked)).await
            }
            _ => Vec::new(),
        };
        let mut replies = replies.into_iter();
        let answer =
            |(request, grant): (_, Result<()>)| grant.and_then(|()| self.answer(request, replies.next()));
        requests.iter().zip(grants).map(answer).collect()
    }

    async fn embed(&mut self, role: String, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        self.require_role(&role)?;
        few(texts.len())?;
        let timer = self.timer.clone();
        let live = match self.services()? {
            Some(services) => Some(timer.waiting(services.embed(&role, &texts)).await),
            None => None,
        };
        self.answer(&("embed", role, texts), live)
    }
}

fn few(count: usize) -> Result<()> {
    let refusal = || Refusal::BadRequest(format!("send at most {MOST_AT_ONCE} at once"));
    (count <= MOST_AT_ONCE).then_some(()).ok_or_else(refusal)
}
