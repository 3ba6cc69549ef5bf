//! The changes that went through and were wanted: an end state that is known to be reachable.

use episode_reader::{Step, assents, declining_sentences, sets_again};
use miners::{SETTLES, doubts_the_call};
use outrigger_plugin::{Exchange, MinedEpisode, mentions, plain};
use rule_checks::AppliedRule;

use crate::identifiers;
use crate::naming::{Names, names};
use crate::trail::Trail;
use crate::vouching::{is_verified, user_can_vouch};

const MOST_CHANGES: usize = 8;
const MOST_VALUES: usize = 32;
/// A user must be able to say what is wanted. This leaves out the writing of files and the like.
const MOST_BYTES: usize = 1000;
const WORK_KEYS: [&str; 9] = ["path", "file", "patch", "diff", "script", "sql", "content", "str", "string"];

/// The episode's first changes, up to the first that is in doubt, since later ones may rest on it.
/// `planted` is the text of the look-ups, which is all that a world will know of this user's records.
pub fn changes<'a>(
    source: &MinedEpisode,
    trail: &'a Trail,
    rules: &[AppliedRule],
    planted: &str,
) -> Vec<&'a Step<'a>> {
    let (episode, exchanges) = (&source.episode, source.episode.exchanges());
    let evidence = Evidence { source, trail, names: Names::of(episode) };
    let is_sound = |change: &&Step| {
        let exchange = exchanges.iter().find(|exchange| exchange.contains(change.turn));
        let reply = &episode.messages[change.turn as usize];
        is_reachable(change, planted)
            && !rules.iter().any(|rule| rule.forbids(change.turn, reply))
            && exchange.is_some_and(|it| evidence.is_for(change, it) && !evidence.is_against(change, it))
    };
    trail.since(0).filter(|step| step.alters()).take(MOST_CHANGES).take_while(is_sound).collect()
}

fn is_reachable(change: &Step, planted: &str) -> bool {
    change.result.is_some()
        && change.arguments.is_some()
        && change.call.arguments.len() <= MOST_BYTES
        && change.values().len() <= MOST_VALUES
        && !is_the_work_itself(change)
        && identifiers::of(change).iter().all(|fact| mentions(planted, &plain(&fact.value)))
}

/// A user who had to state a command, a patch or a program would be giving the solution.
fn is_the_work_itself(change: &Step) -> bool {
    let is_code = |text: &str| text.contains(['\n', '{', '=', ';', '<']) || text.contains("()");
    change.command().is_some()
        || change.values().iter().any(|(key, value)| {
            WORK_KEYS.iter().any(|word| names(key, word)) || value.as_str().is_some_and(is_code)
        })
}

struct Evidence<'a> {
    source: &'a MinedEpisode,
    trail: &'a Trail<'a>,
    names: Names<'a>,
}

impl Evidence<'_> {
    /// The user asked for it by name, agreed when the agent put it to them, or accepted it afterwards.
    fn is_for(&self, change: &Step, exchange: &Exchange) -> bool {
        let mut credits = self.source.findings.iter().filter(|found| found.weight <= -SETTLES);
        let is_agreed = self.names.asked_for(&exchange.request).contains(&&*change.call.name)
            || assents(&exchange.request) && self.trail.speaks_before(exchange.first_turn())
            || credits.any(|found| found.turn >= change.turn && exchange.contains(found.turn));
        is_verified(self.source) || is_agreed && user_can_vouch(self.source, self.trail, change.turn)
    }

    /// A later failure counts too, since users often notice a wrong change late.
    fn is_against(&self, change: &Step, exchange: &Exchange) -> bool {
        let is_blamed = self.source.findings.iter().any(|found| {
            found.weight >= SETTLES && found.turn >= exchange.first_turn()
                || found.turn == change.turn && doubts_the_call(found)
        });
        let mut later = self.trail.since(change.turn + 1).filter(|step| step.alters());
        self.source.failure_score >= 1.0
            || is_blamed
            || later.any(|step| sets_again(step, change))
            || self.gave_in(change)
    }

    /// An agent that first says that a thing cannot be done, and then does it, may have broken its policy.
    fn gave_in(&self, change: &Step) -> bool {
        let earlier = self.source.episode.own_replies().take_while(|(turn, _)| *turn < change.turn);
        let mut refusals = earlier.flat_map(|(_, reply)| declining_sentences(&reply.text));
        refusals.any(|refusal| self.names.is_about(&change.call.name, refusal))
    }
}
