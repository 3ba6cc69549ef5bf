//! Finds the episode that a call belongs to, and the call that it goes on from.
//!
//! A call that goes on from a link uses it up, so two conversations that look alike so far stay two.

use super::history::History;
use super::links::Links;
use super::observed::Observed;
use crate::model::{Call, CallId, Episode, EpisodeId, Id, Link, Message, Parent, Relation};
use crate::store::{Archive, Result};

/// How many of the last assistant messages are tried, since an agent may add some of its own.
const REPLIES_TRIED: usize = 3;
/// How long after a tool call its sub-agent may start.
const SUB_AGENT_MICROSECONDS: i64 = 3_600_000_000;
/// From these lengths, a reply's text or a tool call's id is unlikely to come up twice.
const DISTINCT_TEXT_BYTES: usize = 100;
const DISTINCT_ID_BYTES: usize = 16;

pub struct Placement {
    pub episode: Episode,
    pub previous: Option<CallId>,
    /// Where the request repeats the previous call's reply.
    pub echo: Option<usize>,
    /// If the messages before the echo are the previous request, how many deltas that is made of.
    pub shared: Option<u16>,
    /// How many replies lead up to this call.
    pub depth: u32,
}

/// An earlier call that this one goes on from.
struct Predecessor {
    link: Link,
    echo: Option<usize>,
    shares_request: bool,
    /// Another call has gone on from it already, in another way.
    is_branch: bool,
}

/// If the provider holds the call's history, this also puts that history into the request.
pub fn place(
    archive: &Archive,
    links: &mut Links,
    history: &History,
    call: &mut Observed,
) -> Result<Placement> {
    let found = match history.provider_key.and_then(|key| exactly(links, history, key, None)) {
        Some(found) => with_stored_history(archive, found, &mut call.request.messages)?,
        None => by_history(links, history, &call.request.messages),
    };
    let id = history.episode.clone().unwrap_or_else(EpisodeId::fresh);
    let mut parent = None;
    if let Some(Predecessor { link, echo, shares_request, is_branch }) = found
        && let Some(episode) = archive.get::<Episode>(EpisodeId::from_bits(link.episode))?
    {
        let previous = CallId::from_bits(link.call);
        // A provider's id can lead into an episode of another label or another user.
        let belongs = if call.label.is_some() {
            episode.id == id
        } else {
            !is_branch && is_same_user(history, &episode)
        };
        if belongs {
            let shared = shares_request.then_some(link.deltas);
            return Ok(Placement {
                episode,
                previous: echo.and(Some(previous)),
                echo,
                shared,
                depth: link.depth,
            });
        }
        parent = Some((Relation::Branch, previous, episode));
    }

    if call.label.is_some()
        && let Some(episode) = archive.get::<Episode>(&id)?
    {
        let previous = Some(episode.last_call.clone());
        return Ok(Placement { episode, previous, echo: None, shared: None, depth: links.depth(id.bits()) });
    }
    if parent.is_none() {
        parent = parent_of_sub_agent(archive, links, history, call)?;
    }
    let inherited = parent.as_ref().map(|(.., episode)| episode).filter(|_| call.request.user.is_none());
    let episode = Episode {
        id,
        agent: call.agent.clone(),
        external_id: call.label.clone(),
        user: inherited.and_then(|episode| episode.user.clone()),
        user_keys: inherited.map(|episode| episode.user_keys.clone()).unwrap_or_default(),
        parent: parent.map(|(relation, call, episode)| Parent {
            relation,
            call,
            root: episode.root().clone(),
            episode: episode.id,
        }),
        calls: 0,
        last_call: call.id.clone(),
        last_call_at: None,
        log_line: None,
    };
    Ok(Placement { episode, previous: None, echo: None, shared: None, depth: 0 })
}

fn is_same_user(history: &History, episode: &Episode) -> bool {
    history.user.as_ref().is_none_or(|user| episode.user_keys.is_empty() || episode.user_keys.contains(user))
}

fn with_stored_history(
    archive: &Archive,
    found: Predecessor,
    messages: &mut Vec<Message>,
) -> Result<Option<Predecessor>> {
    let Some(previous) = archive.get::<Call>(CallId::from_bits(found.link.call))? else { return Ok(None) };
    let request = archive.request(&previous)?;
    let echo = Some(request.len());
    messages.splice(..0, request.into_iter().chain(previous.output.into_iter().take(1)));
    Ok(Some(Predecessor { echo, ..found }))
}

fn by_history(links: &mut Links, history: &History, messages: &[Message]) -> Option<Predecessor> {
    if let Some(failed) = links.waiting(history.retry_key()).next() {
        return Some(Predecessor {
            link: failed.clone(),
            echo: None,
            shares_request: false,
            is_branch: false,
        });
    }
    history.replies().take(REPLIES_TRIED).find_map(|index| {
        let exact = history.exact_keys(index).find_map(|key| exactly(links, history, key, Some(index)));
        exact
            .or_else(|| loosely(links, history, index, &messages[index]))
            .or_else(|| rewritten(links, history, index))
    })
}

/// A link that still waits, or one whose last step this call repeats, or else one to branch from.
fn exactly(links: &mut Links, history: &History, key: u64, echo: Option<usize>) -> Option<Predecessor> {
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
        same_replies + prompt_weight * usize::from(link.prompt == prompt) + 2 * usize::from(is_distinct)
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

/// The call that started a sub-agent: the one it names, or one of another prompt that is waiting for a
/// tool, and gave that tool this task or is in this trace.
fn parent_of_sub_agent(
    archive: &Archive,
    links: &mut Links,
    history: &History,
    call: &Observed,
) -> Result<Option<(Relation, CallId, Episode)>> {
    if let Some(named) = call.parent_call.as_ref().map(|id| archive.get::<Call>(id)).transpose()?.flatten() {
        return Ok(archive.get(&named.episode)?.map(|episode| (Relation::SubAgent, named.id, episode)));
    }
    let recent = links.next_order() - SUB_AGENT_MICROSECONDS;
    for &key in &history.task_keys {
        if let Some(link) =
            links.waiting(key).find(|link| link.order > recent && link.preamble != history.preamble_bits())
            && let Some(episode) = archive.get::<Episode>(EpisodeId::from_bits(link.episode))?
            && is_same_user(history, &episode)
        {
            return Ok(Some((Relation::SubAgent, CallId::from_bits(link.call), episode)));
        }
    }
    Ok(None)
}
