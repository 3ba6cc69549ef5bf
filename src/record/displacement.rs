//! A turn that was asked for and thrown away: a client's own question, or a message that its user then edited.
//!
//! That shows only when the conversation goes on from before it. The turn then moves to a branch of its own, so that
//! the conversation stays one episode.

use super::history::History;
use super::links::Links;
use super::observed::Observed;
use crate::model::{Call, CallId, Episode, EpisodeId, Id, Label, Link, Parent, Preamble, Relation};
use crate::store::{Result, Store};

/// Moves the episode's last call out of it, if that is such a turn, and `call` goes on from `fork` in its place.
pub(super) fn displace_last_call(
    store: &Store,
    links: &mut Links,
    fork: &Link,
    episode: &mut Episode,
    (history, call): (&History, &Observed),
) -> Result<bool> {
    let archive = store.archive();
    let is_sibling = |link: &Link| {
        link.depth == fork.depth + 1
            && link.call == episode.last_call.bits()
            && link.earlier_replies == history.replies_before(history.len())
    };
    let Some(link) = links.newest_of(episode.id.bits()).filter(|link| is_sibling(link)).cloned() else {
        return Ok(false);
    };
    let last: Call = archive.require(&episode.last_call)?;
    let is_one_turn = last.added.last().is_some_and(|message| message.role == "user")
        && last.output.iter().all(|reply| reply.tool_calls.is_empty());
    // What people have said of it would stay behind.
    let is_spoken_of = store.get::<Label>(&episode.id)?.is_some()
        || store.feedback(&episode.id)?.iter().any(|it| it.call.as_ref().is_none_or(|id| *id == last.id));
    if !is_one_turn || is_spoken_of || last.at > call.at {
        return Ok(false);
    }

    let fork_call = CallId::from_bits(fork.call);
    let root = episode.root().clone();
    let parent =
        Parent { relation: Relation::Branch, call: fork_call.clone(), episode: episode.id.clone(), root };
    let branch = Episode { id: EpisodeId::fresh(), parent: Some(parent), calls: 1, ..episode.clone() };
    let added = archive.request(&last)?;
    let last = Call { episode: branch.id.clone(), previous: None, kept: 0, added, echo: None, ..last };
    let link = Link { episode: branch.id.bits(), ..link };
    let shortened =
        Episode { calls: episode.calls.saturating_sub(1), last_call: fork_call, ..episode.clone() };
    let is_moved = archive.write(|transaction| {
        // A sealed copy would still name the old episode, and outlive the erasure of the new one.
        let is_open =
            transaction.is_open::<Call>(&last.id) && transaction.is_open::<Preamble>(&last.preamble);
        if is_open {
            transaction.put_call(&last);
            transaction.put(&link);
            transaction.put(&branch);
            transaction.put(&shortened);
        }
        Ok(is_open)
    })?;
    if is_moved {
        links.move_out(link, fork);
        *episode = shortened;
    }
    Ok(is_moved)
}
