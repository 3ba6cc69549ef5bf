//! Sets aside a plugin that keeps failing, so that it cannot use up every run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use chrono::TimeDelta;

use super::Plugin;
use super::fault::Fault;
use crate::model::SetAside;
use crate::store::{self, Store};
use crate::sync::lock;

const LAST_CALLS: usize = 20;
const TOO_MANY_FAILURES: usize = 10;
const SET_ASIDE_FOR: TimeDelta = TimeDelta::hours(1);

pub(super) struct Health {
    store: Store,
    /// By name, a plugin's setup and whether each of its last calls failed.
    failures: Mutex<BTreeMap<String, (String, VecDeque<bool>)>>,
}

impl Health {
    pub fn new(store: Store) -> Self {
        Self { store, failures: Mutex::default() }
    }

    pub fn set_aside(&self, plugin: &Plugin) -> store::Result<Option<SetAside>> {
        let aside = self.store.get::<SetAside>(&plugin.reference.name)?;
        Ok(aside.filter(|aside| aside.setup == plugin.setup && aside.until > chrono::Utc::now()))
    }

    /// True if this call was one failure too many.
    pub fn record(&self, plugin: &Plugin, fault: Option<&Fault>, about: &[String]) -> bool {
        let mut failures = lock(&self.failures);
        let (setup, last) = failures.entry(plugin.reference.name.clone()).or_default();
        if *setup != plugin.setup {
            *setup = plugin.setup.clone();
            *last = VecDeque::new();
        }
        last.push_front(fault.is_some());
        last.truncate(LAST_CALLS);
        let is_too_many = last.iter().filter(|failed| **failed).count() >= TOO_MANY_FAILURES;
        let Some(fault) = fault.filter(|_| is_too_many) else { return false };
        let aside = SetAside {
            name: plugin.reference.name.clone(),
            setup: plugin.setup.clone(),
            reason: format!("{TOO_MANY_FAILURES} of its last {} calls failed; the last {fault}", last.len()),
            about: about.into(),
            until: chrono::Utc::now() + SET_ASIDE_FOR,
        };
        last.clear();
        if let Err(error) = self.store.put(&aside) {
            tracing::warn!("plugin {} is set aside for this run only: {error}", aside.name);
        }
        true
    }
}
