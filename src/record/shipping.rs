//! A call's way from a fleet's sidecar, which stores it, to the learner, which links it among all the others.

use super::observed::Observed;
use super::{Arrival, Recorder};
use crate::model::{Call, Erasure, Preamble, UserKey};
use crate::store::{Archive, Result};
use crate::sync::lock;
use crate::wire::{Reply, Request};

impl Recorder {
    /// A shipped segment is deleted, and a call in it with no arrival would be lost.
    pub fn for_shipping(mut self) -> anyhow::Result<Self> {
        let archive = self.store.archive();
        anyhow::ensure!(
            archive.count::<Call>() == archive.count::<Arrival>(),
            "it holds calls that were not recorded for a fleet; make it the learner's, and give this sidecar an empty one"
        );
        archive.stop_lending();
        self.is_shipping = true;
        Ok(self)
    }

    /// Stores a call of a `shipped` segment. False if it is here already, or was erased on its way.
    pub fn take_in(&self, shipped: &Archive, arrival: &Arrival) -> Result<bool> {
        let Arrival { ended_at, call, history, label, user, parent_call, canary, api } = arrival;
        let _intake = lock(&self.intake);
        if self.store.archive().get::<Call>(call)?.is_some() {
            return Ok(false);
        }
        let pseudonym = user.as_deref().map(UserKey::named);
        let subjects = [
            history.user.as_ref().map(AsRef::as_ref),
            pseudonym.as_ref().map(AsRef::as_ref),
            history.episode.as_ref().map(AsRef::as_ref),
            Some(call.as_ref()),
        ];
        for subject in subjects.into_iter().flatten() {
            if let Some(Erasure { at, .. }) = self.store.erasure(subject)?.filter(|it| it.at >= *ended_at) {
                // Feedback that follows names the call or its episode, and not its user.
                for subject in history.episode.iter().map(ToString::to_string).chain([call.to_string()]) {
                    if self.store.erasure(&subject)?.is_none_or(|known| known.at < at) {
                        self.store.put(&Erasure { subject, at })?;
                    }
                }
                return Ok(false);
            }
        }
        let call: Call = shipped.require(call)?;
        let messages = shipped.request(&call)?;
        let Preamble { system, tools, .. } = shipped.require(&call.preamble)?;
        let Call { id, at, setup, checkpoint, outcome, output, finish_reason, usage, span, .. } = call;
        let model = setup.model;
        let sampling = setup.sampling;
        let user = user.clone();
        let observed = Observed {
            id,
            at,
            ended_at: Some(*ended_at),
            canary: canary.clone(),
            agent: setup.agent,
            upstream: setup.upstream,
            api: api.clone(),
            checkpoint,
            span,
            label: label.clone(),
            parent_call: parent_call.clone(),
            request: Request { model, system, messages, tools, sampling, user, ..Request::default() },
            omitted: None,
            held: None,
            reply: Reply { output, usage, finish_reasons: Vec::from_iter(finish_reason), ..Reply::default() },
            outcome,
            // The history has what these gave.
            is_continued_by_id: false,
            trace_id: None,
            credentials: Vec::new(),
        };
        self.link_and_store(observed, history.clone(), &self.redactor.masker()).map(|_| true)
    }
}
