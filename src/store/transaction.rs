//! Writes to the archive that happen together or not at all. They leave out what it holds already.

use std::collections::HashSet;

use chrono::TimeDelta;

use super::chunks::Cut;
use super::codec::{Changes, frame, full_key};
use super::layers::Layers;
use super::loans::Loan;
use super::record::Archived;
use super::span::{Span, started_at};
use crate::model::{Call, CallId, Preamble, Time};

/// So long at most does a call outlast retention's limit for the sake of later ones.
const LONGEST_CHAIN: TimeDelta = TimeDelta::days(1);

/// What the open span may lean on.
#[derive(Default)]
pub(super) struct Lending {
    /// While it is above 0, no layer lends.
    pub pauses: usize,
    /// The name of the newest segment that retention has reached. It and the older ones lend no more.
    pub newest_expired: String,
    /// The keys that the open span has borrowed.
    pub borrowed: HashSet<String>,
}

pub struct Transaction<'a> {
    span: &'a Span,
    layers: &'a Layers,
    lending: &'a mut Lending,
    changes: Changes,
    new_chunks: HashSet<String>,
    newly_borrowed: HashSet<String>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(span: &'a Span, layers: &'a Layers, lending: &'a mut Lending) -> Self {
        let (new_chunks, newly_borrowed) = Default::default();
        Self { span, layers, lending, changes: Changes::default(), new_chunks, newly_borrowed }
    }

    pub(super) fn commit(self) {
        self.span.commit(self.changes);
        self.lending.borrowed.extend(self.newly_borrowed);
    }

    /// Whether the record is in the open span, and so in no sealed file.
    pub fn is_open<T: Archived>(&self, key: impl AsRef<str>) -> bool {
        self.span.get(&full_key::<T>(key.as_ref())).is_some()
    }

    pub fn put<T: Archived>(&mut self, record: &T) {
        self.changes.put(record);
    }

    /// The open span must also get its episode and its preamble, and `lean_on` any call that it keeps messages of.
    pub fn put_call(&mut self, call: &Call) {
        self.put_cut(full_key::<Call>(call.id.as_ref()), Cut::of_call(call));
    }

    pub fn put_preamble(&mut self, preamble: &Preamble) {
        self.put_cut(full_key::<Preamble>(preamble.id.as_ref()), Cut::of_preamble(preamble));
    }

    /// Keeps the call and its request for as long as the open span is kept. False if that cannot be promised.
    pub fn lean_on(&mut self, call: &CallId) -> bool {
        self.reaches(&full_key::<Call>(call.as_ref()))
    }

    /// When the open span began, which is when a chain of deltas begins with a call that is put whole.
    pub fn span_start(&self) -> Time {
        started_at(&self.span.path).unwrap_or_default()
    }

    /// Whether a chain of deltas that began then may go on. All its calls stay until its last one expires.
    pub fn may_extend(&self, chain_start: Time) -> bool {
        Some(chain_start) > started_at(self.lending.newest_expired.as_ref())
            && self.span_start() - chain_start < LONGEST_CHAIN
    }

    fn put_cut(&mut self, key: String, cut: Cut) {
        let value = cut.encode(|key, content| {
            if !self.new_chunks.contains(&key) && !self.reaches(&key) {
                self.changes.entries.push((key.clone().into(), frame(content)));
                self.new_chunks.insert(key);
            }
        });
        self.changes.entries.push((key.into(), value));
    }

    /// Whether the open span has the key, or has now borrowed it.
    fn reaches(&mut self, key: &str) -> bool {
        if self.span.get(key).is_some()
            || self.lending.borrowed.contains(key)
            || self.newly_borrowed.contains(key)
        {
            return true;
        }
        for layer in self.layers.iter().filter(|_| self.lending.pauses == 0) {
            // A damaged segment must not stop the recording. What it holds is stored again.
            if layer.get(key).is_ok_and(|value| value.is_some()) {
                let loan = Loan { lender: layer.name(), key: key.into() };
                if loan.lender <= self.lending.newest_expired {
                    break;
                }
                self.changes.entries.push(loan.entry());
                self.newly_borrowed.insert(loan.key);
                return true;
            }
        }
        false
    }
}
