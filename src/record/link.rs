//! Links each call to the episode that it continues.
//!
//! A call leaves a continuation for each of its choices: its request followed by that reply. A call
//! that failed leaves its request alone, for the retry. The next call whose messages start with one
//! of these takes it, so two conversations that look alike so far still stay two.

use super::history;
use crate::model::{Call, Continuation, Episode, EpisodeId, Id, Outcome, Tools};
use crate::proxy::CapturedCall;
use crate::store::{Changes, Result, Store};
use crate::wire::{ChatReply, ChatRequest};

pub fn store_call(
    store: &Store,
    captured: &CapturedCall,
    request: ChatRequest,
    reply: ChatReply,
    outcome: Outcome,
) -> Result<()> {
    let (user, label) = (request.user(), captured.episode_label.as_deref());
    let (mut messages, setup, tools) = request.into_parts();
    let prefixes = history::prefixes(user.as_deref(), label, &messages);

    let mut changes = Changes::default();
    let (mut episode, kept) = match take_continuation(store, &prefixes, &mut changes)? {
        Some(continued) => continued,
        None => (labelled_or_new(store, label, user)?, 0),
    };
    let position = episode.calls;
    episode.calls += 1;
    episode.last_call_at = Some(chrono::Utc::now());

    let asked = messages.len();
    let histories = match outcome {
        Outcome::Ok => {
            reply.output.iter().map(|choice| history::extended(&prefixes[asked], choice)).collect()
        }
        Outcome::Error | Outcome::Cancelled => vec![prefixes[asked].clone()],
    };
    for history in histories {
        changes.put(&Continuation { history, episode: episode.id.clone(), calls: episode.calls, asked });
    }
    if store.get::<Tools>(&tools.id)?.is_none() {
        changes.put(&tools);
    }
    changes.put(&episode);
    changes.put_call(&Call {
        id: captured.id.clone(),
        episode: episode.id,
        position,
        at: captured.at,
        setup,
        checkpoint: captured.checkpoint.clone(),
        kept,
        added: messages.split_off(kept),
        outcome,
        output: reply.output,
        usage: reply.usage,
    });
    store.commit(changes)
}

/// The episode with the longest history that the request starts with, and the length of its last request.
fn take_continuation(
    store: &Store,
    prefixes: &[String],
    changes: &mut Changes,
) -> Result<Option<(Episode, usize)>> {
    for history in prefixes[1..].iter().rev() {
        // Of look-alikes, the newest is the likeliest to be still going.
        for continuation in store.with_prefix::<Continuation>(&format!("{history}/")).rev() {
            let continuation = continuation?;
            changes.remove(&continuation);
            let episode: Episode = store.require(&continuation.episode)?;
            if episode.calls == continuation.calls {
                return Ok(Some((episode, continuation.asked)));
            }
        }
    }
    Ok(None)
}

fn labelled_or_new(store: &Store, label: Option<&str>, user: Option<String>) -> Result<Episode> {
    let id = label.map_or_else(EpisodeId::fresh, |label| EpisodeId::of(&label));
    let external_id = label.map(String::from);
    Ok(store.get(&id)?.unwrap_or(Episode {
        id,
        external_id,
        user,
        calls: 0,
        last_call_at: None,
        unanswered: Vec::new(),
    }))
}
