//! Writes to the archive that happen together or not at all. They leave out what it holds already.

use std::collections::{BTreeSet, HashSet};

use super::chunks::Cut;
use super::codec::{Changes, frame, full_key};
use super::layers::Layers;
use super::loans::Loan;
use super::record::Archived;
use super::span::Span;
use crate::model::{Call, CallId, Preamble};

/// What the open span may lean on.
#[derive(Default)]
pub(super) struct Lending {
    /// While it is above 0, no layer lends.
    pub pauses: usize,
    /// The segments that retention has reached. They only wait for their last loans to end.
    pub expired: BTreeSet<String>,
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
                if self.lending.expired.contains(&loan.lender) {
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
