//! The indexes of mined episodes. An entry is a key that ends in `TIME/EPISODE`, with no value.

use super::error::Result;
use crate::model::{Mined, digest};

pub(super) const PREFIX: &str = "index/";
pub(super) const BY_AGENT: &str = "index/agent/";
/// Those with a label, or with feedback that may be one.
pub(super) const LABELLED: &str = "index/labelled/";

pub(super) fn of_agent(agent: &str) -> String {
    format!("{BY_AGENT}{}/", digest(&agent))
}

pub(super) fn of_look_up(agent: &str, look_up: &str) -> String {
    format!("{PREFIX}look-up/{}/", digest(&(agent, look_up)))
}

pub(super) fn keys(mined: &Mined) -> Vec<String> {
    // The offset keeps a time before 1970 in its order.
    let seconds = i128::from(mined.at.timestamp()) - i128::from(i64::MIN);
    let place = format!("{seconds:020}{:010}/{}", mined.at.timestamp_subsec_nanos(), mined.episode);
    let mut keys = vec![of_agent(&mined.agent) + &place];
    if mined.label.is_some() || !mined.feedback.is_empty() {
        keys.push(format!("{LABELLED}{place}"));
    }
    keys.extend(mined.fingerprint.look_ups.iter().map(|look_up| of_look_up(&mined.agent, look_up) + &place));
    keys
}

pub(super) fn text(key: sled::Result<sled::IVec>) -> Result<String> {
    Ok(String::from_utf8_lossy(&key?).into_owned())
}

/// The time, in a form that sorts, and the episode's id.
pub(super) fn place(key: &str) -> (&str, &str) {
    let mut parts = key.rsplit('/');
    let episode = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), episode)
}
