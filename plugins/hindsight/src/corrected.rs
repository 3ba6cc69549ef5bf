//! The call that was wanted, from the corrections of the agent's tries at one request.

use episode_reader::{Correction, Evidence, Field, Request, Step, fields, is_date, steps, value_of};
use outrigger_plugin::{Episode, Exchange, Message, MinedEpisode, same_value};

use crate::naming::names;
use crate::opening::is_same_action;
use crate::opposition::is_opposed;
use crate::wanted::{Support, Wanted};

/// Users also thank an agent that never did as they said, so a value that they named outranks their thanks.
pub fn accepted(episode: &Episode, turn: u32, mut corrections: Vec<Correction>) -> Wanted {
    let made = &episode.messages[turn as usize];
    corrections.retain(|it| it.turn < turn && made.tool_calls.iter().any(|call| call.name == it.tool));
    let corrections = standing(corrections);
    let named = corrections.iter().filter(|it| it.evidence == Evidence::Named);
    let action = named.fold(made.clone(), |action, it| with_value(episode, action, &it.tool, &it.field));
    let support = if action == *made { Support::Accepted } else { Support::AskedFor };
    Wanted { latest: turn, action, corrections, support }
}

/// For tries that nobody accepted. None if the corrections leave the wanted call in doubt.
pub fn wanted(source: &MinedEpisode, tries: &[Exchange], mut corrections: Vec<Correction>) -> Option<Wanted> {
    let episode = &source.episode;
    let tool = corrections.last()?.tool.clone();
    corrections.retain(|it| it.tool == tool);
    let mut calls = steps(episode);
    calls.retain(|step| tries.iter().any(|exchange| exchange.contains(step.turn)));
    // An agent that went on to another tool may have been right to.
    if calls.last()?.call.name != tool && is_opposed(source, exchange_of(tries, calls.last()?.turn)?) {
        return None;
    }
    calls.retain(|step| step.call.name == tool);
    let base = calls.iter().rfind(|step| step.failure.is_none()).or(calls.last())?;
    let is_unopposed = base.failure.is_none()
        && !tries
            .iter()
            .any(|it| it.replies.last().is_some_and(|last| last.0 >= base.turn) && is_opposed(source, it));

    // A user who has had to ask twice may well leave without a word, so then only their own words count.
    let was_corrected_once = tries.len() <= 2;
    let mut corrections = standing(corrections);
    corrections.retain(|it| match it.evidence {
        Evidence::Named => true,
        Evidence::Mended | Evidence::CalledAgain => is_unopposed && was_corrected_once,
        Evidence::Guessed => false,
    });
    let made = &episode.messages[base.turn as usize];
    let request = Request::of(&episode.messages[..calls[0].turn as usize]);
    let values =
        corrections.iter().map(|it| it.field.clone()).chain(spoilt(episode, &calls[0], base, &request));
    // Of two values for one argument, the correction's comes last.
    let action = values.rev().fold(made.clone(), |action, field| with_value(episode, action, &tool, &field));

    let was_rejected = |step: &Step| {
        exchange_of(tries, step.turn).is_some_and(|exchange| is_opposed(source, exchange))
            && is_same_action(episode, &episode.messages[step.turn as usize], &action)
    };
    let is_mended = base.failure.is_none() || corrections.iter().any(|it| explains_error(it, base));
    let support = if is_unopposed && action == *made { Support::Unopposed } else { Support::AskedFor };
    let is_sound = !corrections.is_empty()
        && is_mended
        && is_complete(episode, &action)
        && rest_is_grounded(episode, &action, &corrections, &request, support);
    (is_sound && !calls.iter().any(was_rejected)).then_some(Wanted {
        latest: base.turn,
        action,
        corrections,
        support,
    })
}

/// A user names one fault at a time, and training imitates the whole call. So an argument that nobody put
/// right must follow from the request, and must not be the one whose place a corrected value took. Once the
/// user has let the call stand, only a date is doubted, since a code or an inflected name cannot be traced.
fn rest_is_grounded(
    episode: &Episode,
    action: &Message,
    corrections: &[Correction],
    request: &Request,
    support: Support,
) -> bool {
    let call = action.tool_calls.iter().rfind(|call| corrections.iter().any(|it| it.tool == call.name));
    let mut rest = call.and_then(|call| fields(episode, call)).unwrap_or_default();
    rest.retain(|field| corrections.iter().all(|it| it.field.keys != field.keys));
    rest.retain(|it| !it.is_listed() && it.has_one_right_value(request));
    rest.iter().all(|field| {
        let is_doubted =
            field.value.as_str().is_some_and(|text| support != Support::Unopposed || is_date(text));
        (!is_doubted || request.implies(&field.value))
            && corrections
                .iter()
                .all(|it| !it.field.value.is_string() || !same_value(&it.field.value, &field.value))
    })
}

fn exchange_of<'a>(tries: &'a [Exchange<'a>], turn: u32) -> Option<&'a Exchange<'a>> {
    tries.iter().find(|exchange| exchange.contains(turn))
}

/// The last word on each argument. What the user named stands until they name something else, or object
/// to a call that had it.
fn standing(corrections: Vec<Correction>) -> Vec<Correction> {
    let mut standing: Vec<Correction> = Vec::new();
    for later in corrections {
        match standing.iter_mut().find(|it| (&it.tool, &it.field.keys) == (&later.tool, &later.field.keys)) {
            None => standing.push(later),
            Some(known) => {
                let is_outranked = known.evidence == Evidence::Named && later.evidence != Evidence::Named;
                if !is_outranked || same_value(&later.made, &known.field.value) {
                    *known = Correction { turn: known.turn, made: known.made.clone(), ..later };
                }
            }
        }
    }
    standing
}

/// The values that the first try took from the request, and a later one lost.
fn spoilt(episode: &Episode, first: &Step, later: &Step, request: &Request) -> Vec<Field> {
    let later = fields(episode, later.call).unwrap_or_default();
    let mut first = fields(episode, first.call).filter(|_| first.failure.is_none()).unwrap_or_default();
    first.retain(|it| {
        request.implies(&it.value) && !request.implies(value_of(&later, it)) && !it.is_free_text(false)
    });
    first
}

/// The reply with this value in its last call of the tool. Its words were about another call, and go.
fn with_value(episode: &Episode, mut reply: Message, tool: &str, field: &Field) -> Message {
    let Some(call) = reply.tool_calls.iter_mut().rfind(|call| call.name == tool) else { return reply };
    if !same_value(value_of(&fields(episode, call).unwrap_or_default(), field), &field.value) {
        *call = field.set_in(call);
        reply.text.clear();
    }
    reply
}

fn explains_error(correction: &Correction, refused: &Step) -> bool {
    let was_unlisted =
        !correction.field.choices.is_empty() && !correction.field.with(correction.made.clone()).is_listed();
    was_unlisted || names(refused.result_text(), correction.field.key())
}

/// Whether it has each required argument, and only listed values where there is a list.
pub fn is_complete(episode: &Episode, action: &Message) -> bool {
    let fits = |field: &Field| match field.value.is_null() {
        true => !field.is_required,
        false => field.choices.is_empty() || field.is_listed(),
    };
    action.tool_calls.iter().all(|call| fields(episode, call).is_some_and(|fields| fields.iter().all(fits)))
}
