//! The history that a provider holds, and that a request only names.

use crate::model::{Call, CallId, Id, Link, Message};
use crate::store::{Archive, Result};

/// The request of a call that the provider goes on from. It is read only if the new call cannot be a delta of it.
pub struct HeldHistory(Call);

impl HeldHistory {
    /// Puts empty messages for that request in front, and then its reply. None if the call is gone.
    pub fn put_before(archive: &Archive, link: &Link, messages: &mut Vec<Message>) -> Result<Option<Self>> {
        let Some(previous) = archive.get::<Call>(CallId::from_bits(link.call))? else { return Ok(None) };
        let stand_ins = std::iter::repeat_n(Message::default(), previous.kept + previous.added.len());
        messages.splice(..0, stand_ins.chain(previous.output.first().cloned()));
        Ok(Some(Self(previous)))
    }

    pub fn len(&self) -> usize {
        self.0.kept + self.0.added.len()
    }

    pub fn restore(&self, archive: &Archive, messages: &mut Vec<Message>) -> Result<()> {
        messages.splice(..self.len(), archive.request(&self.0)?);
        Ok(())
    }
}
