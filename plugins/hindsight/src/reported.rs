//! The call that a finding reports as wanted.

use episode_reader::{Correction, Evidence, Report, fields, value_of};
use outrigger_plugin::{Finding, Message, MinedEpisode, ToolCall};

use crate::wanted::{Support, Wanted};

/// Only the reported arguments are known. The others are as the agent gave them, if it called that tool.
pub fn wanted(source: &MinedEpisode, finding: &Finding) -> Option<Wanted> {
    let episode = &source.episode;
    let reported = Report::of(finding)?.call?;
    let made =
        episode.messages.get(finding.turn as usize)?.tool_calls.iter().find(|it| it.name == reported.name);
    let made_fields = made.and_then(|call| fields(episode, call)).unwrap_or_default();
    let mut known = fields(episode, &reported)?;
    known.retain(|field| !field.value.is_null());
    let start = made.filter(|it| it.parsed_arguments().is_some()).unwrap_or(&reported).clone();
    let call = known.iter().fold(start, |call: ToolCall, field| field.set_in(&call));
    let correction = |field| Correction {
        turn: finding.turn,
        tool: reported.name.clone(),
        made: value_of(&made_fields, &field).clone(),
        field,
        evidence: Evidence::Named,
        quote: finding.quote.clone(),
    };
    let corrections = known.into_iter().map(correction).collect();
    Some(Wanted {
        latest: finding.turn,
        action: Message::calling(vec![call]),
        corrections,
        support: Support::Reported,
    })
}
