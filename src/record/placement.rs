//! Finds the episode that a call belongs to, and the call that it goes on from.

use super::displacement::displace_last_call;
use super::family::{is_same_user, parent_in_session, parent_of_sub_agent, summarised};
use super::held::HeldHistory;
use super::history::History;
use super::links::Links;
use super::observed::Observed;
use super::predecessor::{Predecessor, by_history, by_reference, exactly, resolve_references};
use crate::model::{CallId, Episode, EpisodeId, Id, Parent, Relation, Time};
use crate::store::{Result, Store};

pub struct Placement {
    pub episode: Episode,
    pub previous: Option<CallId>,
    /// Where the request repeats the previous call's reply.
    pub echo: Option<usize>,
    /// If it starts as the previous request did: with how many messages, and when that one's chain of deltas began.
    pub delta: Option<(usize, Time)>,
    /// How many replies lead up to this call.
    pub depth: u32,
}

/// If the provider holds the call's history, this also puts that history into the request. A fleet's sidecar,
/// which `is_shipping`, leaves calls as they came, for its learner to place.
pub fn place(
    store: &Store,
    links: &mut Links,
    history: &History,
    call: &mut Observed,
    is_shipping: bool,
) -> Result<Placement> {
    let archive = store.archive();
    resolve_references(archive, links, history, &mut call.request.messages)?;
    let found = match history.provider_key.and_then(|key| exactly(links, history, key, None)) {
        Some(found) => {
            call.held = HeldHistory::put_before(archive, &found.link, &mut call.request.messages)?;
            call.held.as_ref().map(|held| Predecessor { echo: Some(held.len()), ..found })
        }
        None => by_reference(links, history).or_else(|| by_history(links, history, &call.request.messages)),
    };
    let id = history.episode.clone().unwrap_or_else(EpisodeId::fresh);
    let mut parent = None;
    if let Some(Predecessor { link, echo, shares_request, is_branch }) = found
        && let Some(mut episode) = archive.get::<Episode>(EpisodeId::from_bits(link.episode))?
    {
        let previous = CallId::from_bits(link.call);
        if history.is_side_call {
            // The history is its parent's, and a copy with every turn would grow with its square.
            call.request.messages.drain(..echo.filter(|_| !is_shipping).map_or(0, |echo| echo + 1));
            call.held.take_if(|_| !is_shipping);
            return Ok(new_episode(
                EpisodeId::fresh(),
                Some((Relation::SideCall, previous, episode)),
                history,
                call,
            ));
        }
        // A provider's id can lead into an episode of another label or another user.
        let belongs = if call.label.is_some() {
            episode.id == id
        } else {
            let may_displace = !is_shipping && episode.external_id.is_none();
            is_same_user(history, &episode)
                && (!is_branch
                    || may_displace
                        && displace_last_call(store, links, &link, &mut episode, (history, call))?)
        };
        if belongs {
            let shared = match shares_request {
                true => echo,
                false => echo.map(|echo| history.shared_with(&link, echo)).filter(|shared| *shared > 0),
            };
            return Ok(Placement {
                episode,
                previous: echo.and(Some(previous)),
                echo,
                delta: shared.zip(link.chain_start),
                depth: link.depth,
            });
        }
        parent = Some((Relation::Branch, previous, episode));
    }

    let continued = match call.label {
        Some(_) => archive.get::<Episode>(&id)?,
        None if parent.is_none() => summarised(archive, links, history)?,
        None => None,
    };
    if let Some(episode) = continued {
        let last = episode.last_call.clone();
        if !history.is_side_call {
            let depth = links.depth(episode.id.bits());
            return Ok(Placement { episode, previous: Some(last), echo: None, delta: None, depth });
        }
        parent = Some((Relation::SideCall, last, episode));
    }
    if parent.is_none() {
        parent = parent_of_sub_agent(archive, links, history, call)?;
    }
    if parent.is_none() {
        parent = parent_in_session(archive, links, history)?;
    }
    if history.is_side_call {
        let parent = parent.map(|(_, call, episode)| (Relation::SideCall, call, episode));
        return Ok(new_episode(EpisodeId::fresh(), parent, history, call));
    }
    Ok(new_episode(id, parent, history, call))
}

fn new_episode(
    id: EpisodeId,
    parent: Option<(Relation, CallId, Episode)>,
    history: &History,
    call: &Observed,
) -> Placement {
    let inherited = parent.as_ref().map(|(.., episode)| episode).filter(|_| call.request.user.is_none());
    let mut episode = Episode {
        id,
        agent: call.agent.clone(),
        external_id: call.label.clone().filter(|_| !history.is_side_call),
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
        is_side_call: history.is_side_call,
    };
    // A title may be back before the turn that it is for. It must be erased with that episode all the same.
    if let Some(labelled) = history.episode.clone().filter(|_| history.is_side_call) {
        let call = call.id.clone();
        episode.parent.get_or_insert(Parent {
            relation: Relation::SideCall,
            call,
            root: labelled.clone(),
            episode: labelled,
        });
    }
    Placement { episode, previous: None, echo: None, delta: None, depth: 0 }
}
