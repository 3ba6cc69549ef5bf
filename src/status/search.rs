//! Episodes and tasks, found and summed up for a list.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::census::{Census, EpisodeCard, EpisodeState, TaskCard};
use crate::model::*;
use crate::store::{self, Store};

const PAGE_SIZE: usize = 25;
/// A search for text answers after this long with what it has, and says where to go on.
const SEARCH_FOR: Duration = Duration::from_millis(100);
const MOST_QUERY_BYTES: usize = 1000;
const GIST_CHARS: usize = 160;
/// On each side of a match.
const CONTEXT_CHARS: usize = 60;
const HISTOGRAM_BARS: usize = 10;

#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct EpisodeFilter {
    /// Only those with this text, in any case: in a message, a tool call, an id or a user's name
    #[arg(long = "search", value_name = "TEXT")]
    pub text: Option<String>,
    /// Only those in this state
    #[arg(long)]
    pub state: Option<EpisodeState>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only the training episodes that show this failure mode
    #[arg(long, value_name = "ID")]
    pub mode: Option<String>,
    #[arg(skip)]
    #[serde(skip_serializing)]
    pub after: String,
}

#[derive(Serialize, ToSchema)]
pub struct EpisodeRow {
    id: EpisodeId,
    agent: String,
    external_id: Option<String>,
    user: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    calls: u32,
    state: EpisodeState,
    failure_score: Option<f64>,
    /// Of the findings against it.
    kinds: BTreeSet<String>,
    /// The start of what the model was first asked.
    opening: String,
    /// Null unless a text was searched for.
    matched: Option<TextMatch>,
}

/// The first place in an episode that has the text.
#[derive(Serialize, ToSchema)]
struct TextMatch {
    /// `id`, `name`, `user`, or the role of a message.
    place: String,
    /// Set for a message.
    turn: Option<usize>,
    before: String,
    text: String,
    after: String,
}

impl TextMatch {
    fn first(pattern: &Regex, episode: &Episode, messages: &[Message]) -> Option<Self> {
        let in_message = |(turn, message): (usize, &Message)| {
            let mut calls = message.tool_calls.iter().map(|call| &call.function);
            let find = |text: &str| Self::find(pattern, text, &message.role, Some(turn));
            find(&message.text())
                .or_else(|| calls.find_map(|it| find(&format!("{}({})", it.name, it.arguments))))
        };
        let names = [
            ("name", episode.external_id.as_deref()),
            ("user", episode.user.as_deref()),
            ("id", Some(episode.id.as_ref())),
        ];
        let in_names = || names.into_iter().find_map(|(place, name)| Self::find(pattern, name?, place, None));
        messages.iter().enumerate().find_map(in_message).or_else(in_names)
    }

    fn find(pattern: &Regex, whole: &str, place: &str, turn: Option<usize>) -> Option<Self> {
        let found = pattern.find(whole)?;
        let before = &whole[..found.start()];
        let after = &whole[found.end()..];
        let start = before.char_indices().nth_back(CONTEXT_CHARS);
        let end = after.char_indices().nth(CONTEXT_CHARS);
        Some(Self {
            place: place.into(),
            turn,
            before: start.map_or_else(|| before.into(), |(start, _)| format!("…{}", &before[start..])),
            text: found.as_str().into(),
            after: end.map_or_else(|| after.into(), |(end, _)| format!("{}…", &after[..end])),
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Found<T> {
    pub(super) items: Vec<T>,
    pub(super) next: Option<String>,
    /// How many there are on all pages, where that is known.
    pub(super) total: Option<usize>,
}

pub fn find_episodes(
    store: &Store,
    census: &Census,
    filter: &EpisodeFilter,
) -> anyhow::Result<Found<EpisodeRow>> {
    if let Some(text) = filter.text.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
        return with_text(store, text, filter);
    }
    let mode = filter.mode.as_deref().map(|id| FailureModeId::with_suffix(id).bits());
    let fits = |card: &&EpisodeCard| {
        filter.state.is_none_or(|state| state == card.state)
            && filter.agent.as_deref().is_none_or(|agent| *agent == *card.agent)
            && mode.is_none_or(|mode| card.modes.contains(&mode))
    };
    let start = match filter.after.as_str() {
        "" => 0,
        after => {
            let last = place_of(after).context("`after` must be the `next` of an earlier page")?;
            census.episodes.partition_point(|card| (card.at, card.bits) >= last)
        }
    };
    let cards: Vec<_> = census.episodes[start..].iter().filter(fits).take(PAGE_SIZE + 1).collect();
    let mut items = Vec::new();
    for card in cards.iter().take(PAGE_SIZE) {
        items.extend(row(store, &EpisodeId::from_bits(card.bits), None)?);
    }
    let last = cards.get(PAGE_SIZE).and(cards.get(PAGE_SIZE - 1));
    let next = last.map(|card| format!("{:x} {}", card.bits, card.at.to_rfc3339()));
    Ok(Found { items, next, total: Some(census.episodes.iter().filter(fits).count()) })
}

fn place_of(after: &str) -> Option<(Time, u128)> {
    let (bits, at) = after.split_once(' ')?;
    Some((at.parse().ok()?, u128::from_str_radix(bits, 16).ok()?))
}

/// There is no index of words, so it reads the stored calls. An episode may come again on a later page.
fn with_text(store: &Store, text: &str, filter: &EpisodeFilter) -> anyhow::Result<Found<EpisodeRow>> {
    ensure!(text.len() <= MOST_QUERY_BYTES, "search for {MOST_QUERY_BYTES} bytes at most");
    let plain = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?;
    let quoted = serde_json::to_string(text)?;
    let mut in_json = regex::bytes::RegexBuilder::new(&regex::escape(&quoted[1..quoted.len() - 1]));
    let fits = |row: &EpisodeRow| {
        filter.agent.as_ref().is_none_or(|agent| *agent == row.agent)
            && filter.state.is_none_or(|state| state == row.state)
    };
    let mut found = Found { items: Vec::new(), next: None, total: None };
    let mut seen = BTreeSet::new();
    let started = Instant::now();
    for sifted in store.archive().sift(in_json.case_insensitive(true).build()?, &filter.after) {
        let (place, episode) = sifted?;
        if let Some(id) = episode.filter(|id| seen.insert(id.clone()))
            && shows_mode(store, &id, filter.mode.as_deref())?
        {
            found.items.extend(row(store, &id, Some(&plain))?.filter(fits));
        }
        if found.items.len() == PAGE_SIZE || started.elapsed() >= SEARCH_FOR {
            return Ok(Found { next: Some(place), ..found });
        }
    }
    Ok(found)
}

fn shows_mode(store: &Store, episode: &EpisodeId, mode: Option<&str>) -> store::Result<bool> {
    let Some(mode) = mode else { return Ok(true) };
    let assignments = store.get::<Grouped>(episode)?.map(|it| it.assignments).unwrap_or_default();
    Ok(assignments.iter().any(|it| it.failed && it.mode.as_ref() == mode))
}

/// None if it is gone, or lacks the text.
fn row(store: &Store, id: &EpisodeId, text: Option<&Regex>) -> store::Result<Option<EpisodeRow>> {
    let Some(episode) = store.archive().get::<Episode>(id)? else { return Ok(None) };
    let Some(transcript) = store.archive().transcript(id, &episode.last_call)? else { return Ok(None) };
    let matched = text.and_then(|text| TextMatch::first(text, &episode, &transcript.messages));
    if text.is_some() && matched.is_none() {
        return Ok(None);
    }
    let mined = store.get::<Mined>(id)?;
    let fit = store.get::<Fit>(&episode.agent)?;
    let against = mined.iter().flat_map(Mined::standing_findings).filter(|it| it.weight > 0.0);
    let first_reply =
        transcript.replies.first().map_or(transcript.messages.len(), |(turn, _)| *turn as usize);
    let Episode { id, agent, external_id, user, calls, .. } = episode;
    Ok(Some(EpisodeRow {
        state: EpisodeState::of(mined.as_ref(), store.get(&id)?.as_ref(), fit.as_ref()),
        failure_score: mined.as_ref().and_then(|it| it.failure_score(fit.as_ref())),
        kinds: against.map(|it| it.kind.clone()).collect(),
        opening: last_request(&transcript.messages[..first_reply]),
        at: transcript.at,
        matched,
        id,
        agent,
        external_id,
        user,
        calls,
    }))
}

/// A user's earlier messages may be a prompt's examples.
fn last_request(messages: &[Message]) -> String {
    let text = messages.iter().rfind(|message| message.role == "user").map(Message::text).unwrap_or_default();
    text.chars().take(GIST_CHARS).collect()
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// Only this agent's, in the histogram too.
    agent: Option<String>,
    #[param(inline)]
    band: Option<Band>,
    /// A bar of the histogram, from 0.
    bar: Option<usize>,
    /// The `next` of the page before.
    after: usize,
}

#[derive(Serialize, ToSchema)]
pub struct TaskRow {
    id: TaskId,
    agent: String,
    slice: String,
    split: Split,
    turns: u32,
    band: Option<Band>,
    pass_rate: Option<f64>,
    opening: String,
}

#[derive(Serialize, ToSchema)]
pub struct FoundTasks {
    #[serde(flatten)]
    found: Found<TaskRow>,
    /// Of all calibrated tasks, by tenths of their pass rate: how many are in band, and how many are not.
    histogram: [[usize; 2]; HISTOGRAM_BARS],
}

pub fn find_tasks(store: &Store, census: &Census, filter: &TaskFilter) -> store::Result<FoundTasks> {
    let bar = |card: &TaskCard| {
        card.pass_rate.map(|rate| ((rate * HISTOGRAM_BARS as f64) as usize).min(HISTOGRAM_BARS - 1))
    };
    let cards = census.tasks.iter().filter(|card| filter.agent.as_ref().is_none_or(|it| *it == card.agent));
    let mut histogram = [[0; 2]; HISTOGRAM_BARS];
    for (card, bar) in cards.clone().filter_map(|card| Some((card, bar(card)?))) {
        histogram[bar][usize::from(card.band != Some(Band::Within))] += 1;
    }
    let fits = |card: &&TaskCard| {
        filter.band.is_none_or(|it| Some(it) == card.band)
            && filter.bar.is_none_or(|it| Some(it) == bar(card))
    };
    let total = cards.clone().filter(fits).count();
    let mut items = Vec::new();
    for TaskCard { id, agent, band, pass_rate, .. } in cards.filter(fits).skip(filter.after).take(PAGE_SIZE) {
        items.extend(store.get(id)?.map(|Task { id, slice, side, turns, opening, .. }| TaskRow {
            id,
            agent: agent.clone(),
            slice,
            split: side.split,
            turns,
            band: *band,
            pass_rate: *pass_rate,
            opening: last_request(&opening),
        }));
    }
    let next =
        Some(filter.after.saturating_add(PAGE_SIZE)).filter(|next| *next < total).map(|it| it.to_string());
    Ok(FoundTasks { found: Found { items, next, total: Some(total) }, histogram })
}
