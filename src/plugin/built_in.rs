//! The plugins that travel inside the binary.

use std::sync::LazyLock;

use crate::model::Export::{
    self, Calibrate, Cheat, Draft, Fit, Group, Mine, Score, Simulate, Synthesize, Verify,
};
use crate::model::{JUDGE_ROLE, sha256};

pub(super) struct BuiltIn {
    pub name: &'static str,
    pub description: &'static str,
    pub bytes: &'static [u8],
    pub hash: String,
    pub exports: &'static [Export],
    pub roles: &'static [&'static str],
    pub needs_rules: bool,
    pub reads_episodes_by_model: bool,
}

macro_rules! built_in {
    ($name:literal, $exports:expr, $roles:expr, $description:literal) => {{
        let bytes = include_bytes!(concat!("../../components/", $name, ".wasm"));
        BuiltIn {
            name: $name,
            description: $description,
            bytes,
            hash: sha256(bytes),
            exports: &$exports,
            roles: &$roles,
            needs_rules: false,
            reads_episodes_by_model: false,
        }
    }};
}

/// Scorers and worlds are asked from last to first, so the cheapest and surest is last.
pub(super) static BUILT_IN: LazyLock<[BuiltIn; 11]> = LazyLock::new(|| {
    [
        built_in!("judge", [Score], [JUDGE_ROLE], "Asks a model about the criteria that no rule can check"),
        built_in!(
            "signals",
            [Mine, Score],
            [],
            "Finds failures in what the agent did and how its user reacted, with no model"
        ),
        BuiltIn {
            needs_rules: true,
            ..built_in!(
                "rules",
                [Mine, Score],
                [],
                "Checks replies against a task's known answer, and against your standing rules"
            )
        },
        built_in!(
            "hindsight",
            [Group, Draft, Synthesize],
            ["embedder", "writer"],
            "Groups failures, and makes rubrics and tasks from what each user wanted"
        ),
        BuiltIn {
            reads_episodes_by_model: true,
            ..built_in!(
                "scribe",
                [Synthesize],
                ["writer", "checker"],
                "Makes tasks from documents, retrieved passages and commits"
            )
        },
        built_in!("persona", [Simulate], ["simulator"], "Plays the user in a task of several turns"),
        built_in!(
            "improv",
            [Fit, Simulate],
            ["simulator"],
            "Has a model answer a tool call that the traffic does not explain"
        ),
        built_in!(
            "mimic",
            [Fit, Simulate],
            [],
            "Learns from traffic how the agent's tools answer, and answers as they would"
        ),
        built_in!("pages", [Fit, Simulate], [], "Learns from traffic the pages that a browsing agent sees"),
        built_in!(
            "band",
            [Calibrate],
            [],
            "Keeps the tasks that the model sometimes passes and sometimes fails"
        ),
        built_in!(
            "adversary",
            [Cheat, Verify],
            ["adversary"],
            "Looks for reward hacks: ways to pass a task without doing it"
        ),
    ]
});
