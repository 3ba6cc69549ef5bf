//! The criterion `free-of(kind)`.

use episode_reader::with_commands_as_calls;
use outrigger_plugin::Episode;
use outrigger_plugin::score::Judgement;

use crate::findings::findings;
use crate::kind::{self, Needs};

/// 1 if the episode gives rise to no finding of the kind, 0 if it does, and no value if it cannot tell.
pub fn free_of(episode: &Episode, name: &str) -> Judgement {
    let Some(kind) = kind::ALL.iter().find(|kind| kind.name == name) else {
        return Judgement::abstain(format!("the signals plugin has no finding of the kind `{name}`"));
    };
    // Good feedback has the same kind as bad, and is no fault.
    let mut findings = findings(episode).into_iter().filter(|it| it.weight * kind.weight > 0.0);
    if let Some(finding) = findings.find(|finding| finding.kind == name) {
        let judgement = Judgement::new(0.0, format!("it gives rise to `{name}`"));
        return Judgement { turn: Some(finding.turn), quote: finding.quote, ..judgement };
    }
    match missing(&with_commands_as_calls(episode), kind.needs) {
        Some(missing) => Judgement::abstain(format!("`{name}` cannot be ruled out without {missing}")),
        None => Judgement::new(1.0, format!("it gives rise to no `{name}`")),
    }
}

fn missing(episode: &Episode, needs: Needs) -> Option<&'static str> {
    match needs {
        _ if episode.replies.is_empty() => Some("a reply"),
        Needs::Replies => None,
        Needs::ToolResults => episode
            .own_replies()
            .any(|(turn, reply)| episode.results(turn).count() < reply.tool_calls.len())
            .then_some("the result of each tool call"),
        Needs::Reaction => episode
            .exchanges()
            .iter()
            .all(|exchange| exchange.reaction.is_none())
            .then_some("the user's reaction"),
        Needs::Feedback => episode.feedback.is_empty().then_some("feedback"),
    }
}
