//! Where a lesson opens: before the first mistake that the agent could have known to avoid.

use episode_reader::{Evidence, Field, Request, fields, respells, value_of};
use miners::SETTLES;
use outrigger_plugin::{
    Episode, Exchange, Message, MinedEpisode, Role, ToolCall, mentions, plain, same_value,
};
use rule_checks::calls;

use crate::arguments::facts;
use crate::opposition::is_opposed;
use crate::wanted::{Support, Wanted};

/// Each is held against all that came before it.
const MOST_MISTAKES: usize = 16;

/// The turns at which the agent did something else, and had all that the action needs. Earliest first.
pub fn fair_mistakes(source: &MinedEpisode, exchanges: &[Exchange], wanted: &Wanted) -> Vec<u32> {
    let is_fair = |&(turn, exchange): &(u32, &Exchange)| {
        // If it did act so, and that failed, then the action was not at fault.
        !is_same_action(&source.episode, &source.episode.messages[turn as usize], &wanted.action)
            && could_have_known(source, exchange, turn, wanted)
    };
    let mistakes = mistakes(source, exchanges, wanted);
    let latest = mistakes[mistakes.len().saturating_sub(MOST_MISTAKES)..].iter().copied();
    latest.filter(is_fair).map(|(turn, _)| turn).collect()
}

/// The blamed turns in the unbroken run of failed exchanges that led to the action. Failures before a
/// break belong to another request.
fn mistakes<'a>(
    source: &MinedEpisode,
    exchanges: &'a [Exchange<'a>],
    wanted: &Wanted,
) -> Vec<(u32, &'a Exchange<'a>)> {
    let heavy = source.findings.iter().filter(|found| found.weight >= SETTLES).map(|found| found.turn);
    let blamed: Vec<_> = heavy.chain(wanted.corrections.iter().map(|it| it.turn)).collect();
    let was_made = wanted.support != Support::AskedFor;
    let mut mistakes = Vec::new();
    for exchange in exchanges.iter().rev().skip_while(|exchange| !exchange.contains(wanted.latest)) {
        let is_wanted_tool =
            |reply: &Message| wanted.action.tool_calls.iter().any(|it| calls(reply, &it.name));
        let first_try =
            exchange.replies.iter().find(|(_, reply)| is_wanted_tool(reply)).map(|(turn, _)| *turn);
        // Words that report a wrong call may take the blame, but the mistake was the call.
        let cause = |turn: u32| match source.episode.messages[turn as usize].tool_calls.is_empty() {
            true => turn.min(first_try.unwrap_or(turn)),
            false => turn,
        };
        let own = blamed.iter().copied().filter(|turn| exchange.contains(*turn)).map(cause);
        let before = mistakes.len();
        mistakes.extend(own.filter(|turn| !was_made || *turn < wanted.latest).map(|turn| (turn, exchange)));
        if mistakes.len() == before && !exchange.contains(wanted.latest) {
            break;
        }
    }
    mistakes.sort_by_key(|(turn, _)| *turn);
    mistakes.dedup_by_key(|(turn, _)| *turn);
    mistakes
}

/// But for their free text.
pub fn is_same_action(episode: &Episode, reply: &Message, action: &Message) -> bool {
    let is_same = |(made, wanted): (&ToolCall, &ToolCall)| {
        let Some((made_fields, wanted_fields)) = fields(episode, made).zip(fields(episode, wanted)) else {
            return made.name == wanted.name && made.arguments == wanted.arguments;
        };
        let agree = |own: &[Field], other: &[Field]| {
            own.iter().all(|field| {
                let value = value_of(other, field);
                same_value(&field.value, value) || field.is_free_text(true) && !value.is_null()
            })
        };
        made.name == wanted.name && agree(&made_fields, &wanted_fields) && agree(&wanted_fields, &made_fields)
    };
    reply.tool_calls.len() == action.tool_calls.len()
        && reply.tool_calls.iter().zip(&action.tool_calls).all(is_same)
}

/// Whether no value of the action came only later, from the user or from a tool.
fn could_have_known(source: &MinedEpisode, exchange: &Exchange, turn: u32, wanted: &Wanted) -> bool {
    let episode = &source.episode;
    let (opening, later) = episode.messages.split_at(turn as usize);
    let request = Request::of(opening);
    // What the user asked for in vain, they said after the last try.
    let later =
        if wanted.support == Support::AskedFor { later } else { &later[..(wanted.latest - turn) as usize] };
    let later: Vec<_> = later.iter().map(|message| (message.role, said_or_called(message))).collect();
    let first_to_say =
        |fact: &String| later.iter().find(|(_, text)| mentions(text, fact)).map(|(role, _)| *role);

    wanted.action.tool_calls.iter().all(|call| {
        let made = episode.messages[turn as usize].tool_calls.iter().find(|made| made.name == call.name);
        let made = made.and_then(|made| fields(episode, made)).unwrap_or_default();
        fields(episode, call).unwrap_or_default().iter().all(|field| {
            let correction = wanted.corrections.iter().find(|it| it.field.keys == field.keys);
            let evidence = correction.map(|it| it.evidence);
            let was_knowable = |fact: &String| match first_to_say(fact) {
                _ if request.states(&fact.as_str().into()) => true,
                // A list of choices is there to choose from, unless the user had asked for another.
                _ if field.is_listed() && request.user_implies(value_of(&made, field)) => false,
                _ if evidence >= Some(Evidence::CalledAgain) => field.is_listed(),
                Some(Role::User) => field.is_listed() && is_opposed(source, exchange),
                Some(Role::Tool) => field.is_listed() && evidence == Some(Evidence::Mended),
                _ => true,
            };
            same_value(&field.value, value_of(&made, field))
                || request.implies_in_place_of(value_of(&made, field), &field.value)
                || !field.is_listed()
                    && request.states(value_of(&made, field))
                    && respells(value_of(&made, field), &field.value)
                || facts(&field.value).iter().all(was_knowable)
        })
    })
}

/// A result often repeats its call, so the calls count as said first.
fn said_or_called(message: &Message) -> String {
    match message.role {
        Role::Assistant => {
            let arguments = message.tool_calls.iter().filter_map(ToolCall::parsed_arguments).flatten();
            arguments.flat_map(|(_, value)| facts(&value)).collect::<Vec<_>>().join("\n")
        }
        _ => plain(&message.text),
    }
}
