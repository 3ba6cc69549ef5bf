//! Links each call into an episode and stores it.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use super::abridging::Abridger;
use super::arrival::Arrival;
use super::background::Background;
use super::growth::Chats;
use super::history::History;
use super::links::Links;
use super::observed::{InCanary, Observed};
use super::placement::{self, Placement};
use super::redact::{Cleaner, Redactor, is_pseudonym};
use crate::config::Privacy;
use crate::model::*;
use crate::store::{Archive, Record, Result, Store, Transaction};
use crate::sync::lock;
use crate::wire::Request;

pub struct Recorder {
    /// Whether it is a fleet's sidecar's, whose calls the learner links again.
    pub(super) is_shipping: bool,
    pub(super) store: Store,
    pub(super) redactor: Redactor,
    /// Read from the archive at first use, so that opening the store does not wait for it.
    links: Mutex<Option<Links>>,
    /// Held from the check of a shipped or logged call until it is stored.
    pub(super) intake: Mutex<()>,
    /// Read from the archive at the first import of a chat that has an id.
    pub(super) chats: Mutex<Option<Chats>>,
    pub(super) background: Mutex<Background>,
    pub(super) abridger: Mutex<Abridger>,
    /// The last API that was stored or found stored, which most calls repeat.
    last_api: Mutex<Option<TargetApi>>,
    /// The users who are stored under their own names. Read from the archive at the first pseudonym.
    named_users: Mutex<Option<BTreeSet<UserKey>>>,
}

impl Recorder {
    pub fn new(store: Store, privacy: &Privacy) -> Self {
        Self {
            is_shipping: false,
            redactor: Redactor::new(privacy, store.clone()),
            store,
            links: Mutex::default(),
            intake: Mutex::default(),
            chats: Mutex::default(),
            background: Mutex::default(),
            abridger: Mutex::default(),
            last_api: Mutex::default(),
            named_users: Mutex::default(),
        }
    }

    /// Notes that these are erased. From then on, no earlier call of theirs comes in from a fleet.
    pub fn mark_erased(&self, subjects: impl IntoIterator<Item = impl ToString>) -> Result<()> {
        let at = chrono::Utc::now();
        subjects.into_iter().try_for_each(|it| self.store.put(&Erasure { subject: it.to_string(), at }))?;
        self.store.flush()
    }

    /// The keys that a user's episodes may be stored under.
    pub fn keys_of_user(&self, name: &str) -> Result<BTreeSet<String>> {
        let cleaner = self.redactor.cleaner(&[])?;
        let person = crate::wire::person_and_session(name).map(|(person, _)| person);
        let given = Vec::from_iter(person.into_iter().chain([name.into()]));
        let pseudonyms = given.iter().map(|name| cleaner.user(name.clone())).filter(|it| is_pseudonym(it));
        Ok(pseudonyms.chain(given.clone()).map(|name| UserKey::named(&name).to_string()).collect())
    }

    /// Anyone could test a guess against the digest of a name, so with a pseudonym, the key is that one's. A
    /// user who came before pseudonyms were switched on keeps their key, and so their side.
    pub(super) fn user_key(&self, of_name: UserKey, stored_name: &str) -> Result<UserKey> {
        let is_renamed = is_pseudonym(stored_name) && !self.is_shipping && !self.came_by_name(&of_name)?;
        Ok(if is_renamed { UserKey::named(stored_name) } else { of_name })
    }

    fn came_by_name(&self, key: &UserKey) -> Result<bool> {
        let mut named_users = lock(&self.named_users);
        if named_users.is_none() {
            let mut keys = BTreeSet::new();
            for episode in self.store.archive().all::<Episode>() {
                let Episode { user, user_keys, .. } = episode?;
                if user.is_some_and(|name| !is_pseudonym(&name)) {
                    keys.extend(user_keys);
                }
            }
            *named_users = Some(keys);
        }
        Ok(named_users.iter().any(|keys| keys.contains(key)) || self.store.get::<Side>(key)?.is_some())
    }

    /// Ends once no call that was checked before `mark_erased` is still on its way into the store.
    pub fn await_intake(&self) {
        drop(lock(&self.intake));
    }

    /// Erases episodes from the archive, and gives their calls. Calls queue meanwhile.
    pub fn erase(&self, episodes: &BTreeSet<EpisodeId>) -> Result<BTreeSet<CallId>> {
        let _intake = lock(&self.intake);
        let mut links = self.links();
        *links = None;
        let calls = self.store.archive().erase(episodes)?;
        *lock(&self.named_users) = None;
        // A segment that the learner has read in part is read again after a crash.
        self.mark_erased(&calls).map(|()| calls)
    }

    /// Takes in what a restore has added.
    pub fn reload(&self) {
        *self.links() = None;
        *lock(&self.chats) = None;
        *lock(&self.last_api) = None;
        *lock(&self.named_users) = None;
        self.redactor.reload();
    }

    fn links(&self) -> MutexGuard<'_, Option<Links>> {
        lock(&self.links)
    }

    pub(super) fn with_links<T>(&self, work: impl FnOnce(&mut Links) -> Result<T>) -> Result<T> {
        work(loaded(&mut self.links(), self.store.archive())?)
    }

    /// Stores the call, and gives it as stored.
    pub(super) fn record(&self, observed: Observed, history: History) -> Result<Call> {
        let cleaner = self.redactor.cleaner(&observed.credentials)?;
        self.link_and_store(observed, history, &cleaner)
    }

    pub(super) fn link_and_store(
        &self,
        mut observed: Observed,
        mut history: History,
        cleaner: &Cleaner,
    ) -> Result<Call> {
        let archive = self.store.archive();
        if let Some(api) = &mut observed.api {
            api.history = api.history.or_else(|| observed.request.history_kind());
        }
        let arrival = self.is_shipping.then(|| Arrival::of(&observed, &history, cleaner));
        // The learner puts the provider's history in, since it has the calls of every sidecar.
        history.provider_key.take_if(|_| self.is_shipping);
        let stored_user = observed.request.user.clone().map(|user| cleaner.user(user));
        let user_key =
            history.user.take().zip(stored_user.as_ref()).map(|(key, name)| self.user_key(key, name));
        history.user = user_key.transpose()?;

        let mut links = self.links();
        let links = loaded(&mut links, archive)?;
        let placement = placement::place(&self.store, links, &history, &mut observed, self.is_shipping)?;
        let Placement { mut episode, previous, echo, delta, depth } = placement;
        let Observed {
            id,
            at,
            ended_at,
            canary,
            agent,
            upstream,
            api,
            checkpoint,
            span: exported,
            omitted,
            held,
            mut request,
            reply,
            outcome,
            ..
        } = observed;
        if let Some((user, key)) = stored_user.zip(history.user.clone()) {
            if !episode.user_keys.contains(&key) {
                episode.user_keys.push(key);
            }
            episode.user.get_or_insert(user);
        }
        episode.calls += 1;
        episode.last_call = id.clone();
        episode.last_call_at = ended_at.map(|_| chrono::Utc::now());
        episode.external_id.iter_mut().for_each(|label| cleaner.text(label));
        let finish_reason = reply
            .finish_reasons
            .into_iter()
            .next()
            .filter(|reason| !["stop", "tool_calls"].contains(&reason.as_str()));
        let mut output = reply.output;
        cleaner.messages(&mut output);

        let (call, link) = archive.write(|transaction| {
            let delta = delta.filter(|(_, start)| {
                transaction.may_extend(*start) && previous.as_ref().is_some_and(|id| transaction.lean_on(id))
            });
            let (kept, chain_start) = delta.unwrap_or((0, transaction.span_start()));
            let has_preamble = transaction.is_open::<Preamble>(&history.preamble);
            if let Some(omitted) = omitted {
                omitted.restore_messages(&mut request, kept);
                if !has_preamble {
                    omitted.restore_preamble(&mut request);
                }
            }
            if let Some(held) = held.filter(|_| delta.is_none()) {
                held.restore(archive, &mut request.messages)?;
            }
            let Request { model, system, mut messages, tools, mut sampling, .. } = request;
            cleaner.fields(&mut sampling);
            let link = Link {
                order: links.next_order(),
                call: id.bits(),
                episode: episode.id.bits(),
                depth: depth + u32::from(outcome == Outcome::Ok),
                chain_start: Some(chain_start),
                // What the provider holds has no digests.
                starts: if history.len() == messages.len() { history.starts() } else { [].into() },
                asked: messages.len() as u32,
                request: history.request,
                preamble: history.preamble_bits(),
                prompt: history.prompt_before(history.len()),
                earlier_replies: history.replies_before(history.len()),
                keys: history.take_keys(previous.is_none()),
            };
            let mut added = messages.split_off(kept);
            cleaner.messages(&mut added);
            let preamble = history.preamble.clone();
            if !has_preamble {
                put_preamble(transaction, Preamble { id: preamble.clone(), system, tools }, cleaner);
            }
            let setup = Setup { agent, upstream, model, sampling };
            let usage = reply.usage;
            let call = Call {
                id,
                episode: episode.id.clone(),
                previous,
                at,
                setup,
                preamble,
                checkpoint,
                kept,
                added,
                echo,
                outcome,
                output,
                finish_reason,
                usage,
                milliseconds: ended_at
                    .filter(|end| *end > at)
                    .and_then(|end| (end - at).num_milliseconds().try_into().ok()),
                span: exported,
            };
            transaction.put_call(&call);
            transaction.put(&episode);
            arrival.iter().for_each(|arrival| transaction.put(arrival));
            if !link.keys.is_empty() {
                transaction.put(&link);
            }
            Ok((call, link))
        })?;
        links.add(link);
        if let Some(Err(error)) = canary.filter(|_| !self.is_shipping).map(|it| self.note_exposure(it, &call))
        {
            tracing::warn!("{} does not count in the canary: {error}", call.id);
        }
        if let Some(Err(error)) = api.map(|api| self.note_api(api, &call, cleaner)) {
            tracing::warn!("rollouts may not take the route of {}: {error}", call.id);
        }
        Ok(call)
    }

    /// What a log says gives way to what the proxy has seen.
    fn note_api(&self, api: Api, call: &Call, cleaner: &Cleaner) -> Result<()> {
        let is_proven = call.outcome == Outcome::Ok && !self.is_shipping;
        let Some(target) = call.setup.target().filter(|_| is_proven) else { return Ok(()) };
        let mut api = cleaner.api(api);
        let mut last = lock(&self.last_api);
        let known = match last.take().filter(|last| last.target == target) {
            Some(last) => Some(last.api),
            None => self.store.api_of(&target)?,
        };
        api.history = api.history.or(known.as_ref().and_then(|it| it.history));
        let standing = known.filter(|known| *known == api || api.is_from_log && !known.is_from_log);
        let is_new = standing.is_none();
        let noted = TargetApi { target, api: standing.unwrap_or(api) };
        if is_new {
            self.store.put(&noted)?;
        }
        *last = Some(noted);
        Ok(())
    }

    /// A canary is judged by each source's first episode that began under it.
    fn note_exposure(&self, InCanary { arm, erred, strayed }: InCanary, call: &Call) -> Result<()> {
        let new = Exposure { arm, episode: call.episode.clone(), at: chrono::Utc::now(), erred, strayed };
        match self.store.get::<Exposure>(new.key())? {
            None if call.previous.is_none() => self.store.put(&new),
            Some(known) if known.episode == call.episode && (erred || strayed) => self.store.put(&Exposure {
                erred: erred || known.erred,
                strayed: strayed || known.strayed,
                ..known
            }),
            _ => Ok(()),
        }
    }
}

fn loaded<'a>(links: &'a mut Option<Links>, archive: &Archive) -> Result<&'a mut Links> {
    Ok(match links {
        Some(links) => links,
        empty => empty.insert(Links::load(archive)?),
    })
}

pub(super) fn put_preamble(transaction: &mut Transaction, mut preamble: Preamble, cleaner: &Cleaner) {
    if !transaction.is_open::<Preamble>(&preamble.id) {
        cleaner.messages(&mut preamble.system);
        cleaner.schemas(&mut preamble.tools);
        transaction.put_preamble(&preamble);
    }
}
