//! What a fleet's sidecar ships beside each call.

use serde::{Deserialize, Serialize};

use super::history::History;
use super::observed::{InCanary, Observed};
use super::redact::Cleaner;
use crate::model::{Api, CallId, Time};
use crate::store::{Archived, Record};

/// All that linking needs besides the stored call. Its text is redacted.
#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub ended_at: Time,
    pub(super) call: CallId,
    pub(super) history: History,
    pub(super) label: Option<String>,
    pub(super) user: Option<String>,
    pub(super) parent_call: Option<String>,
    pub(super) canary: Option<InCanary>,
    pub(super) api: Option<Api>,
}

impl Archived for Arrival {}

impl Record for Arrival {
    const TABLE: &'static str = "arrival";

    fn key(&self) -> String {
        format!("{:020}/{}", self.ended_at.timestamp_micros(), self.call)
    }
}

impl Arrival {
    pub(super) fn of(call: &Observed, history: &History, cleaner: &Cleaner) -> Self {
        let mut label = call.label.clone();
        let mut parent_call = call.parent_call.clone();
        label.iter_mut().chain(&mut parent_call).for_each(|text| cleaner.text(text));
        Self {
            ended_at: call.ended_at.unwrap_or(call.at),
            call: call.id.clone(),
            history: history.clone(),
            label,
            user: call.request.user.clone().map(|user| cleaner.user(user)),
            parent_call,
            canary: call.canary.clone(),
            api: call.api.clone().map(|api| cleaner.api(api)),
        }
    }
}
