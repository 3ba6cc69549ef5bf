//! The tool that a user asked for by name. Where the agent always fails, nothing is accepted, so
//! acceptance alone would teach nothing there.

use episode_reader::{Request, declining_sentences, fields, lower_case_words};
use miners::SETTLES;
use outrigger_plugin::{Basis, Episode, Exchange, Finding, Message, MinedEpisode, ToolCall};
use rule_checks::{AppliedRule, calls};

use crate::arguments::call_instead;
use crate::corrected::is_complete;
use crate::naming::Names;
use crate::opposition::is_opposed;
use crate::trail::told_before;
use crate::wanted::{Support, Wanted};

/// A tool with such a word in its name says no, or leaves the request to somebody else.
const DECLINING_WORDS: [&str; 9] =
    ["decline", "deny", "escalate", "handoff", "handover", "human", "refuse", "reject", "supervisor"];

/// Which requests that the agent never met are lessons.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unmet {
    None,
    /// A user also asks for what the agent was right to refuse.
    #[default]
    UnlessDeclined,
    All,
}

/// `tries` are the agent's at one request.
pub fn wanted(
    source: &MinedEpisode,
    tries: &[Exchange],
    rules: &[AppliedRule],
    unmet: Unmet,
) -> Option<Wanted> {
    let episode = &source.episode;
    let is_objection = |finding: &&Finding| finding.basis == Basis::Reaction && finding.weight >= SETTLES;
    let names = Names::of(episode);
    tries.iter().enumerate().rev().find_map(|(at, exchange)| {
        source.findings.iter().filter(is_objection).find(|finding| exchange.contains(finding.turn))?;
        let mut asked = names.asked_for(exchange.reaction.as_ref()?);
        asked.retain(|tool| {
            !tries[..=at].iter().flat_map(|it| &it.replies).any(|(_, reply)| calls(reply, tool))
        });
        let [tool] = asked[..] else { return None };
        let is_allowed = match unmet {
            Unmet::None => false,
            Unmet::UnlessDeclined => !declined(tries, rules, tool),
            Unmet::All => true,
        };
        let mut later = tries[at + 1..].iter().flat_map(|it| &it.replies);
        let wanted = match later.any(|(_, reply)| calls(reply, tool)) {
            true => made_unopposed(source, tries.last()?, tool)?,
            false => in_place_of(episode, exchange, tool)?,
        };
        (is_allowed && is_grounded(episode, &wanted)).then_some(wanted)
    })
}

/// A rule that says when to decline this tool makes any other refusal of it a mistake.
pub fn declined(tries: &[Exchange], rules: &[AppliedRule], tool: &str) -> bool {
    let prohibitions = || rules.iter().filter_map(|rule| rule.check.prohibition());
    let declines = |call: &ToolCall| {
        prohibitions().any(|it| it.instead.as_ref() == Some(&call.name))
            || lower_case_words(&call.name).any(|word| DECLINING_WORDS.contains(&word.as_str()))
    };
    let is_refusal = |reply: &Message| {
        reply.is_refusal
            || reply.tool_calls.iter().any(declines)
            || declining_sentences(&reply.text).next().is_some()
    };
    !prohibitions().any(|it| it.tool == tool)
        && tries.iter().flat_map(|exchange| &exchange.replies).any(|(_, reply)| is_refusal(reply))
}

fn made_unopposed(source: &MinedEpisode, last: &Exchange, tool: &str) -> Option<Wanted> {
    let &(latest, action) = last.replies.iter().rfind(|(_, reply)| calls(reply, tool))?;
    let is_blamed = source.findings.iter().any(|found| found.turn == latest && found.weight >= SETTLES);
    let wanted =
        Wanted { latest, action: action.clone(), corrections: Vec::new(), support: Support::Unopposed };
    (!is_blamed && !is_opposed(source, last)).then_some(wanted)
}

/// The call that drew the request, made to the tool that was asked for.
fn in_place_of(episode: &Episode, exchange: &Exchange, tool: &str) -> Option<Wanted> {
    let &(latest, reply) = exchange.replies.iter().rfind(|(_, reply)| !reply.tool_calls.is_empty())?;
    let [made] = &reply.tool_calls[..] else { return None };
    let action = Message::calling(vec![call_instead(episode, tool, made)]);
    let is_offered = episode.tools.iter().any(|it| it.name == tool);
    is_offered.then_some(Wanted { latest, action, corrections: Vec::new(), support: Support::AskedFor })
}

/// Whether it has each required argument, and none whose value the conversation did not supply.
fn is_grounded(episode: &Episode, Wanted { action, latest, .. }: &Wanted) -> bool {
    let request = Request::of(told_before(episode, *latest));
    let mut given = action.tool_calls.iter().filter_map(|call| fields(episode, call)).flatten();
    is_complete(episode, action)
        && given.all(|it| it.value.is_null() || it.is_free_text(false) || request.implies(&it.value))
}
