//! Episodes from a log: JSON Lines of whole chats, and of single calls.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::growth::{Chat, Chats, Earlier};
use super::logged::Origin;
use super::recorder::{Recorder, put_preamble};
use crate::model::*;
use crate::store::Result;
use crate::sync::lock;
use crate::wire::{self, Request};

#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    /// Whole chats.
    pub episodes: usize,
    /// Single calls, which were linked into episodes.
    pub calls: usize,
    pub already_there: usize,
    /// Chats that took their label from the log.
    #[serde(default)]
    pub labelled: usize,
    pub faults: Vec<Fault>,
}

/// A line, or a span or row in one, that was left out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
    pub is_of_the_whole_line: bool,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "line {}: {}", self.line, self.cause)
    }
}

impl Recorder {
    /// A bad line is reported and the rest go in. `first_line` is the number of the first in its file.
    /// A chat is labelled by its field of the name `outcome`.
    pub fn import(
        &self,
        lines: &[u8],
        first_line: usize,
        agent: &str,
        outcome: Option<&str>,
    ) -> Result<Imported> {
        let mut imported = Imported::default();
        let mut calls = Vec::new();
        let mut faults = Vec::new();
        for (number, line) in (first_line..).zip(lines.split(|byte| *byte == b'\n')) {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if line.is_empty() {
                continue;
            }
            let mut refuse = |cause, is_of_the_whole_line| {
                faults.push(Fault { line: number, cause, is_of_the_whole_line });
            };
            if line.starts_with(b"[") {
                refuse("this is a JSON array; put one item on each line, as `jq -c '.[]'` does".into(), true);
                if number == 1 && line == b"[" {
                    break;
                }
                continue;
            }
            if !wire::line_fits_in_memory(line) {
                refuse("it has over four million values; split it, or leave its bulk out".into(), true);
                continue;
            }
            let (found, left_out) = wire::LogLine::parse(line).unwrap_or_else(|cause| {
                refuse(cause, true);
                Default::default()
            });
            for (place, cause) in left_out.into_iter().enumerate() {
                refuse(cause, found.is_empty() && place == 0);
            }
            for part in found {
                let (request, line_fields) = match part {
                    wire::LogLine::Chat { request, line_fields } => (request, line_fields),
                    wire::LogLine::Call(call) => {
                        calls.push(call);
                        continue;
                    }
                };
                let (episode, is_new) = self.add_chat(agent, &request, &line_fields)?;
                *if is_new { &mut imported.episodes } else { &mut imported.already_there } += 1;
                match (episode, outcome.map(|field| wire::has_failed(&line_fields, field))) {
                    (Some(episode), Some(Ok(Some(failed)))) => {
                        self.label_unless_labelled(episode, failed)?;
                        imported.labelled += 1;
                    }
                    (_, Some(Err(cause))) => refuse(cause, false),
                    _ => {}
                }
            }
        }
        // Exporters write spans in no set order.
        if calls.iter().all(|call| call.at.is_some()) {
            calls.sort_by_key(|call| call.at);
        }
        for call in calls {
            *if self.add_call(agent, call, Origin::Log)? {
                &mut imported.calls
            } else {
                &mut imported.already_there
            } += 1;
        }
        Ok(Imported { faults, ..imported })
    }

    /// A person may have put the log's label right.
    fn label_unless_labelled(&self, episode: EpisodeId, failed: bool) -> Result<()> {
        if self.store.get::<Label>(&episode)?.is_none() {
            self.store.put(&Label { episode, failed, at: chrono::Utc::now() })?;
        }
        Ok(())
    }

    /// Stores each assistant message as the reply of a call. Gives its episode, unless that has gone further, and
    /// whether anything was new.
    ///
    /// A chat that has gone on since it was last imported adds to its episode.
    fn add_chat(
        &self,
        agent: &str,
        chat: &Request,
        fields: &Map<String, Value>,
    ) -> Result<(Option<EpisodeId>, bool)> {
        let archive = self.store.archive();
        let cleaner = self.redactor.cleaner(&[])?;
        let mut system = chat.system.clone();
        let mut messages = chat.messages.clone();
        let mut fields = fields.clone();
        let mut sampling = chat.sampling.clone();
        cleaner.messages(&mut system);
        cleaner.messages(&mut messages);
        cleaner.fields(&mut sampling);
        let user = chat.user.clone().map(|user| cleaner.user(user));
        for named in fields
            .values_mut()
            .filter(|value| value.as_str().is_some_and(|name| chat.user.as_deref() == Some(name)))
        {
            *named = user.clone().into();
        }
        cleaner.fields(&mut fields);

        let name = |id: &Value| id.as_str().map_or_else(|| id.to_string(), String::from);
        let external_id = fields.get("id").filter(|id| !id.is_null()).map(name);
        let cleaned = Chat {
            agent,
            name: external_id.as_deref(),
            fields: &fields,
            user: user.as_deref(),
            model: chat.model.as_ref(),
            system: &system,
            messages: &unsigned(&messages),
        };
        let id = cleaned.id();
        for known in external_id.iter().map(String::as_str).chain([id.as_ref()]) {
            if let Some(episode) = archive.get::<Episode>(known)? {
                return Ok((Some(episode.id), false));
            }
        }
        let mut chats = lock(&self.chats);
        let earlier = match (&external_id, &mut *chats) {
            (Some(name), Some(chats)) => chats.find(archive, name, &cleaned)?,
            (Some(name), none) => none.insert(Chats::load(archive)?).find(archive, name, &cleaned)?,
            (None, _) => cleaned.find_by_its_start(archive)?,
        };
        let start = match earlier {
            Some(Earlier::Whole) => return Ok((None, false)),
            Some(Earlier::Start(episode)) => Some(episode),
            None => None,
        };
        let id = start.as_ref().map_or(id, |start| start.id.clone());
        let user_keys = match (&start, chat.user.as_ref().zip(user.as_ref())) {
            (Some(start), _) => start.user_keys.clone(),
            (None, Some((name, stored))) => vec![self.user_key(UserKey::named(name), stored)?],
            (None, None) => Vec::new(),
        };

        let preamble =
            Preamble { id: PreambleId::of(&(&system, &chat.tools)), system, tools: chat.tools.clone() };
        let setup = Setup { agent: agent.into(), upstream: None, model: chat.model.clone(), sampling };
        let mut calls = calls_of(&id, &messages, &setup, &preamble.id);
        let stored_calls = start.as_ref().map_or(0, |start| start.calls as usize).min(calls.len());
        if let Some((start, place)) = start.as_ref().zip(stored_calls.checked_sub(1)) {
            // The stored calls keep their ids, whichever release gave them.
            let Call { id, previous, .. } = archive.require(&start.last_call)?;
            calls.iter_mut().skip(place + 1).take(1).for_each(|next| next.previous = Some(id.clone()));
            (calls[place].id, calls[place].previous) = (id, previous);
        }
        let Some(last) = calls.last() else { return Ok((None, false)) };
        let log_line =
            Some(LogLine { fields, unanswered: messages.split_off(last.kept + last.added.len() + 1) });
        let agent = setup.agent;
        let last_call = last.id.clone();
        let episode = Episode {
            id,
            agent,
            external_id,
            user,
            user_keys,
            parent: None,
            calls: calls.len() as u32,
            last_call,
            last_call_at: None,
            log_line,
            is_side_call: false,
        };
        // The episode must have its last call beside it, since retention may remove the segment of its start.
        let first_written = stored_calls.min(calls.len() - 1);
        let first = &mut calls[first_written];
        first.added = messages[..first.kept + first.added.len()].to_vec();
        first.kept = 0;
        archive.write(|transaction| {
            calls[first_written..].iter().for_each(|call| transaction.put_call(call));
            transaction.put(&episode);
            put_preamble(transaction, preamble, &cleaner);
            Ok(())
        })?;
        chats.iter_mut().for_each(|chats| chats.add(&episode));
        if stored_calls == calls.len() {
            // Only its user's last words are new, and the jobs tell a change by the last call.
            self.store.remove::<Mined>(&episode.id)?;
            self.store.remove::<Judged>(&episode.id)?;
        }
        Ok((Some(episode.id), true))
    }
}

fn calls_of(episode: &EpisodeId, messages: &[Message], setup: &Setup, preamble: &PreambleId) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    let mut echo = None;
    // Ids that sort together make the calls neighbours in their segment.
    let first_id = CallId::of(episode).bits();
    for (turn, reply) in messages.iter().enumerate().filter(|(_, message)| message.is_assistant()) {
        let kept = echo.unwrap_or(0);
        calls.push(Call {
            id: CallId::from_bits(first_id.wrapping_add(turn as u128)),
            episode: episode.clone(),
            previous: calls.last().map(|call| call.id.clone()),
            at: chrono::Utc::now(),
            setup: setup.clone(),
            preamble: preamble.clone(),
            checkpoint: None,
            kept,
            added: messages[kept..turn].to_vec(),
            echo: echo.replace(turn),
            outcome: Outcome::Ok,
            output: vec![reply.clone()],
            finish_reason: None,
            usage: Usage::default(),
            milliseconds: None,
            span: None,
        });
    }
    calls
}
