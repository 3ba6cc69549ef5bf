//! Single calls that the proxy did not see: from a log, or from spans that an exporter sends.

use super::history::{History, trace_key, twin_key};
use super::observed::Observed;
use super::recorder::Recorder;
use crate::model::*;
use crate::store::Result;
use crate::sync::lock;
use crate::wire::{LoggedCall, Spans};

/// Spans of one call start closer together than this. Further apart, the same call was made again.
const TWINS_APART: chrono::TimeDelta = chrono::TimeDelta::seconds(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Log,
    /// Its conversation may go on.
    Exporter,
}

impl Recorder {
    /// Gives how many of the calls were new.
    pub fn receive(&self, agent: &str, spans: Spans) -> Result<usize> {
        let mut added = 0;
        for (mut call, trace) in spans.calls {
            // A trace's root comes last, often in another request. So what it names must not part the calls
            // that came with it from those that came before.
            call.request.session = trace.label;
            call.trace_user = trace.user;
            added += usize::from(self.add_call(agent, call, Origin::Exporter)?);
        }
        for (trace_id, user) in spans.users {
            self.name_user(agent, &trace_id, user)?;
        }
        Ok(added)
    }

    /// False if the call is there already.
    pub(super) fn add_call(&self, agent: &str, logged: LoggedCall, origin: Origin) -> Result<bool> {
        let LoggedCall { id: own_id, at, label, trace_id, trace_user, api, deployment, mut request, reply } =
            logged;
        let id = CallId::of(&(
            agent,
            &own_id,
            at,
            &label,
            &request.user,
            &request.model,
            &request.system,
            unsigned(&request.messages),
            &reply.id,
            unsigned(&reply.output),
        ));
        // An exporter may repeat a request that is still being stored.
        let _intake = lock(&self.intake);
        // An export names calls by our ids.
        for known in own_id.iter().map(String::as_str).chain([id.as_ref()]) {
            if self.store.archive().get::<Call>(known)?.is_some() {
                return Ok(false);
            }
        }
        request.model = request.model.or(deployment);
        let lent_session = request.session.take();
        request.identify(&[]);
        request.session = request.session.or(lent_session);
        let at = at.unwrap_or_else(chrono::Utc::now);
        let mut observed = Observed {
            id,
            at,
            ended_at: (origin == Origin::Exporter).then_some(at),
            canary: None,
            is_continued_by_id: true,
            agent: agent.into(),
            upstream: None,
            api,
            checkpoint: None,
            span: None,
            label,
            trace_id,
            parent_call: None,
            credentials: Vec::new(),
            outcome: if reply.complete && !reply.failed { Outcome::Ok } else { Outcome::Error },
            request,
            omitted: None,
            held: None,
            reply,
        };
        let mut history = History::of(&observed);
        if let Some(key) = twin_key(&observed) {
            let twin =
                self.with_links(|links| Ok(links.any(key).map(|link| CallId::from_bits(link.call))))?;
            let twin = twin.map(|id| self.store.archive().get::<Call>(id)).transpose()?.flatten();
            if twin.is_some_and(|twin| (twin.at - at).abs() < TWINS_APART) {
                return Ok(false);
            }
            history.leave_key(key);
        }
        if let Some(user) = trace_user.filter(|_| observed.request.user.is_none()) {
            history.user = Some(UserKey::named(&user));
            observed.request.user = Some(user);
        }
        if origin == Origin::Exporter {
            if self.was_erased(&observed, &history)? {
                return Ok(false);
            }
            observed.trace_id.iter().for_each(|trace| history.leave_key(trace_key(agent, trace)));
        }
        self.link_and_store(observed, history, &self.redactor.cleaner(&[])?).map(|_| true)
    }

    /// An exporter or a collector may hold spans for long, or send them again.
    fn was_erased(&self, call: &Observed, history: &History) -> Result<bool> {
        let user = call.request.user.as_ref().map(|name| self.keys_of_user(name)).transpose()?;
        let own = history.episode.iter().map(ToString::to_string).chain([call.id.to_string()]);
        Ok(self.erased_at(own.chain(user.into_iter().flatten()))? >= Some(call.at))
    }

    /// When any of these was last erased.
    fn erased_at(&self, subjects: impl IntoIterator<Item = String>) -> Result<Option<Time>> {
        subjects.into_iter().try_fold(None, |last, it| Ok(last.max(self.store.erasure(&it)?.map(|it| it.at))))
    }

    /// Gives the user to the trace's episodes that have none, unless they were forgotten since.
    fn name_user(&self, agent: &str, trace_id: &str, name: String) -> Result<()> {
        let archive = self.store.archive();
        // Held so that an erasure is either seen here, or finds what this names.
        let _intake = lock(&self.intake);
        let erased_at = self.erased_at(self.keys_of_user(&name)?)?;
        let key = UserKey::named(&name);
        let stored = self.redactor.cleaner(&[])?.user(name);
        let key = self.user_key(key, &stored)?;
        self.with_links(|links| {
            for bits in links.episodes_under(trace_key(agent, trace_id)) {
                let episode = archive.get::<Episode>(EpisodeId::from_bits(bits))?;
                let Some(episode) = episode.filter(|it| it.user.is_none()) else { continue };
                let called_at = archive.get::<Call>(&episode.last_call)?.map(|call| call.at);
                if erased_at.is_some() && erased_at >= called_at {
                    continue;
                }
                let episode = Episode { user: Some(stored.clone()), user_keys: vec![key.clone()], ..episode };
                archive.write(|transaction| {
                    // An episode must not outlast its last call.
                    if transaction.lean_on(&episode.last_call) {
                        transaction.put(&episode);
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}
