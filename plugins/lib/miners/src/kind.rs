//! Every kind of finding, with its weight in log-odds of failure. The weights are chosen, not fitted.

use episode_reader::clip;
use outrigger_plugin::{Basis, Finding};

/// From this weight outwards, a finding settles its turn. Nearer zero, it is a hint.
pub const SETTLES: f64 = 1.0;

/// More than any hint from the episode's shape, since it points at something.
const UNSURE: f64 = 0.8;

#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub weight: f64,
    pub needs: Needs,
}

/// What must be there before a kind can be found or ruled out.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Replies,
    ToolResults,
    Reaction,
    Feedback,
}

macro_rules! kinds {
    ($($constant:ident = $name:literal, $weight:literal, $needs:ident;)*) => {
        $(pub const $constant: Kind = Kind { name: $name, weight: $weight, needs: Needs::$needs };)*
        pub const ALL: &[Kind] = &[$($constant),*];
    };
}

// A cause outweighs its effects, so that the heaviest finding is the one to blame. An acceptance is
// weaker than an objection, so that an episode which needed one still ranks as failed.
kinds! {
    CORRECTED = "corrected", 1.5, Reaction;
    GAVE_UP = "gave-up", 1.5, Reaction;
    REPEATED = "repeated", 1.25, Reaction;
    REPHRASED = "rephrased", 1.25, Reaction;
    ASKED_FOR_PERSON = "asked-for-person", 1.25, Reaction;
    UNRESOLVED = "unresolved", 0.75, Reaction;
    DISPLEASED = "displeased", 0.25, Reaction;
    THANKED = "thanked", -0.25, Reaction;
    ACCEPTED = "accepted", -1.0, Reaction;

    LOOP = "loop", 2.25, ToolResults;
    IGNORED_ERROR = "ignored-error", 2.0, ToolResults;
    UNDONE = "undone", 1.75, Replies;
    TOOL_ERROR = "tool-error", 1.0, ToolResults;
    REPEATED_CALL = "repeated-call", 0.5, ToolResults;
    RECOVERED_ERROR = "recovered-error", 0.15, ToolResults;

    UNKNOWN_TOOL = "unknown-tool", 2.0, Replies;
    BROKEN_ARGUMENTS = "broken-arguments", 2.0, Replies;
    SCHEMA_VIOLATION = "schema-violation", 2.0, Replies;
    INVENTED_ARGUMENT = "invented-argument", 1.75, Replies;

    UNBACKED_CLAIM = "unbacked-claim", 1.75, Replies;
    REFUSED = "refused", 1.75, Replies;
    CUT = "cut", 1.75, Replies;
    REPEATED_REPLY = "repeated-reply", 0.5, Replies;
    EMPTY_REPLY = "empty-reply", 0.5, Replies;
    UNSUPPORTED = "unsupported", 1.5, Replies;
    SUPPORTED = "supported", -0.9, Replies;

    UNFINISHED = "unfinished", 0.95, Replies;
    WORK_LEFT = "work-left", 0.95, Replies;

    UNCHECKED_CHANGE = "unchecked-change", 0.5, Replies;
    NO_ACTION = "no-action", 0.5, Replies;
    BRIEF = "brief", -0.9, Replies;
    UNEVENTFUL = "uneventful", -0.9, Replies;

    FEEDBACK = "feedback", 4.0, Feedback;
}

/// The kinds of finding which show, with no result, that a call cannot have been right.
pub const BAD_CALL_KINDS: [&str; 3] = [UNKNOWN_TOOL.name, BROKEN_ARGUMENTS.name, INVENTED_ARGUMENT.name];

/// Whether a finding says that its turn's call was taken back or made up, even if it is only a hint.
pub fn doubts_the_call(finding: &Finding) -> bool {
    [UNDONE.name, INVENTED_ARGUMENT.name].contains(&finding.kind.as_str())
}

impl Kind {
    pub fn scaled(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, ..self }
    }

    /// A case that has an innocent reading is only a hint.
    pub fn hint_unless(self, is_sure: bool) -> Self {
        if is_sure { self } else { Self { weight: UNSURE, ..self } }
    }

    pub fn at(self, turn: u32, evidence: &str) -> Finding {
        let basis = match self.needs {
            Needs::Replies | Needs::ToolResults => Basis::Conduct,
            Needs::Reaction => Basis::Reaction,
            Needs::Feedback => Basis::Feedback,
        };
        let quote = if evidence.is_empty() { "(no text)" } else { clip(evidence) }.into();
        Finding { turn, kind: self.name.into(), weight: self.weight, quote, basis, advice: None }
    }
}
