//! Finds the call that a request's history goes on from.
//!
//! A call that goes on from a link uses it up, so two conversations that look alike so far stay two.

use super::history::History;
use super::links::Links;
use crate::model::{Call, CallId, Id, Link, Message};
use crate::store::{Archive, Result};
use crate::wire::REFERENCES;

/// How many of the last assistant messages are tried, since an agent may add some of its own.
const REPLIES_TRIED: usize = 3;
/// Of the messages that a client may split one reply into.
const MOST_PIECES: usize = 32;
/// From these lengths, a reply's text or a tool call's id is unlikely to come up twice.
const DISTINCT_TEXT_BYTES: usize = 100;
const DISTINCT_ID_BYTES: usize = 16;

/// An earlier call that this one goes on from.
pub struct Predecessor {
    pub link: Link,
    pub echo: Option<usize>,
    pub shares_request: bool,
    /// Another call has gone on from it already, in another way.
    pub is_branch: bool,
}

/// Puts each reply that the request only refers to in its place. One that we do not have stays empty.
pub fn resolve_references(
    archive: &Archive,
    links: &Links,
    history: &History,
    messages: &mut [Message],
) -> Result<()> {
    for (index, key) in &history.references {
        let Some(message) = messages.get_mut(*index) else { continue };
        message.other_fields.shift_remove(REFERENCES);
        let call = links.any(*key).map(|link| archive.get::<Call>(CallId::from_bits(link.call)));
        if let Some(reply) = call.transpose()?.flatten().and_then(|call| call.output.into_iter().next()) {
            *message = reply;
        }
    }
    Ok(())
}

/// If the request refers to its last reply, the call that gave that.
pub fn by_reference(links: &mut Links, history: &History) -> Option<Predecessor> {
    let (index, key) =
        *history.references.last().filter(|(index, _)| history.replies().next() == Some(*index))?;
    let found = exactly(links, history, key, None)?;
    let shares_request =
        found.link.asked as usize == index && found.link.keys.contains(&history.request_key(index));
    Some(Predecessor { echo: Some(index), shares_request, ..found })
}

/// Whether `by_history` will find the call that gave the last reply, and so need none of the messages before that.
pub fn goes_straight_on(links: &mut Links, history: &History, messages: &[Message]) -> bool {
    history.replies().next().is_some_and(|index| {
        let mut keys = history.exact_keys(index).chain([history.request_key(index)]);
        keys.any(|key| links.waiting(key).any(|link| link.asked as usize == index))
            || loosely(links, history, index, &messages[index]).is_some()
    })
}

pub fn by_history(links: &mut Links, history: &History, messages: &[Message]) -> Option<Predecessor> {
    if let Some(failed) = links.waiting(history.retry_key()).next() {
        return Some(Predecessor {
            link: failed.clone(),
            echo: None,
            shares_request: false,
            is_branch: false,
        });
    }
    let by_last_replies = history.replies().take(REPLIES_TRIED).find_map(|index| {
        let exact = history.exact_keys(index).find_map(|key| exactly(links, history, key, Some(index)));
        exact
            .or_else(|| loosely(links, history, index, &messages[index]))
            .or_else(|| rewritten(links, history, index))
    });
    by_last_replies.or_else(|| {
        let users_last = messages.iter().rposition(|message| message.role == "user")?;
        let mut pieces = history.replies().take(MOST_PIECES).take_while(|index| *index > users_last);
        pieces.find_map(|index| rewritten(links, history, index))
    })
}

/// A link that still waits, or one whose last step this call repeats, or else one to branch from.
pub fn exactly(links: &mut Links, history: &History, key: u64, echo: Option<usize>) -> Option<Predecessor> {
    let fits = |link: &&Link| echo.is_none_or(|echo| echo == link.asked as usize);
    let found =
        |link: &Link, is_branch| Predecessor { link: link.clone(), echo, shares_request: true, is_branch };
    if let Some(waiting) = links.waiting(key).find(fits) {
        return Some(found(waiting, false));
    }
    let repeated = links.passed(key).filter(fits).find(|link| links.is_repeated(link, history.request));
    repeated
        .map(|link| found(link, false))
        .or_else(|| links.passed(key).find(fits).map(|link| found(link, true)))
}

/// For an agent that rewrites a reply before it sends it back, as one does that strips the reasoning.
fn rewritten(links: &mut Links, history: &History, index: usize) -> Option<Predecessor> {
    exactly(links, history, history.request_key(index), Some(index)).filter(|found| !found.is_branch)
}

/// For a history that was trimmed or edited: the same reply, and enough else in common that it is no chance.
fn loosely(links: &mut Links, history: &History, index: usize, reply: &Message) -> Option<Predecessor> {
    let prompt = history.prompt_before(index);
    let earlier_replies = history.replies_before(index);
    let is_distinct = reply.text().len() >= DISTINCT_TEXT_BYTES
        || reply.tool_calls.iter().any(|call| call.id.len() >= DISTINCT_ID_BYTES);
    let evidence = |link: &Link| {
        let same_replies = earlier_replies
            .iter()
            .zip(link.earlier_replies)
            .take_while(|(ours, theirs)| **ours == *theirs && *theirs != 0)
            .count();
        // A window that starts at the prompt has nothing earlier to compare.
        let prompt_weight = if earlier_replies[0] == 0 && link.earlier_replies[0] != 0 { 2 } else { 1 };
        let same_session = history.session.as_ref().is_some_and(|it| link.keys.contains(&it.own_key));
        same_replies
            + usize::from(same_session)
            + prompt_weight * usize::from(link.prompt == prompt)
            + 2 * usize::from(is_distinct)
    };
    let best = |candidates: &mut dyn Iterator<Item = &Link>| {
        candidates.filter(|link| evidence(link) >= 2).max_by_key(|link| (evidence(link), link.order)).cloned()
    };
    let key = history.reply_key(index);
    let waiting = best(&mut links.waiting(key));
    let link = waiting
        .or_else(|| best(&mut links.passed(key).filter(|link| links.is_repeated(link, history.request))))?;
    Some(Predecessor { link, echo: Some(index), shares_request: false, is_branch: false })
}
