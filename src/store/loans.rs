//! A record may lean on a chunk or a call that an older layer holds. Its own layer then notes the loan, as the key
//! `borrowed/LENDER/KEY`, so that neither retention nor erasure takes what is still in use.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::Deserialize;

use super::chunks::Outline;
use super::codec::{Entry, decode, full_key, parse};
use super::error::Result;
use super::layers::Layer;
use crate::model::{Call, CallId, Episode, EpisodeId, Preamble, PreambleId};

const PREFIX: &str = "borrowed/";

pub(super) struct Loan {
    pub lender: String,
    pub key: String,
}

impl Loan {
    pub fn entry(&self) -> Entry {
        (format!("{PREFIX}{}/{}", self.lender, self.key).into(), Bytes::from_static(b"{}"))
    }

    /// None for an entry of any other kind.
    pub fn of_entry(key: &str) -> Option<Self> {
        let (lender, key) = key.strip_prefix(PREFIX)?.split_once('/')?;
        Some(Self { lender: lender.into(), key: key.into() })
    }

    /// What the layer has borrowed from `last_lender` and from older ones.
    pub fn all_of(layer: &Layer, last_lender: &str) -> Result<Vec<Self>> {
        // '0' is the character after '/'.
        let entries = layer.range(PREFIX.into()..format!("{PREFIX}{last_lender}0"));
        entries
            .filter_map(|entry| {
                entry.map(|(key, _)| Self::of_entry(&String::from_utf8_lossy(&key))).transpose()
            })
            .collect()
    }
}

/// By lender, the keys that it must keep.
#[derive(Default)]
pub(super) struct Lent(BTreeMap<String, BTreeSet<String>>);

impl Lent {
    pub fn extend(&mut self, loans: impl IntoIterator<Item = Loan>) {
        for Loan { lender, key } in loans {
            self.0.entry(lender).or_default().insert(key);
        }
    }

    pub fn has(&self, lender: &str, key: &str) -> bool {
        self.0.get(lender).is_some_and(|keys| keys.contains(key))
    }

    pub fn take(&mut self, lender: &str) -> BTreeSet<String> {
        self.0.remove(lender).unwrap_or_default()
    }
}

/// A call without its messages.
#[derive(Deserialize)]
struct CallHead {
    episode: EpisodeId,
    previous: Option<CallId>,
    preamble: PreambleId,
    kept: usize,
}

/// What must be there for a record to be read and erased.
pub(super) struct Needs {
    /// Of a call, or of the episode itself.
    pub episode: Option<EpisodeId>,
    pub keys: Vec<String>,
}

impl Needs {
    pub fn of(key: &str, value: &Bytes) -> Result<Self> {
        if key.starts_with(&full_key::<Episode>("")) {
            let Episode { id, last_call, .. } = decode(key.as_bytes(), value)?;
            return Ok(Self { episode: Some(id), keys: vec![full_key::<Call>(last_call.as_ref())] });
        }
        let is_call = key.starts_with(&full_key::<Call>(""));
        if !is_call && !key.starts_with(&full_key::<Preamble>("")) {
            return Ok(Self { episode: None, keys: Vec::new() });
        }
        let Outline { json, chunks } = Outline::read(key.as_bytes(), value)?;
        let mut keys = Vec::from_iter(chunks.into_iter().map(|(_, key)| key));
        if !is_call {
            return Ok(Self { episode: None, keys });
        }
        let CallHead { episode, previous, preamble, kept } = parse(key.as_bytes(), &json)?;
        keys.extend([full_key::<Episode>(episode.as_ref()), full_key::<Preamble>(preamble.as_ref())]);
        keys.extend(previous.filter(|_| kept > 0).map(|id| full_key::<Call>(id.as_ref())));
        Ok(Self { episode: Some(episode), keys })
    }
}
