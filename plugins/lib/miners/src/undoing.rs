//! Actions that the agent took back. The first action is blamed, and the second is quoted.

use episode_reader::{
    Cues, Step, Story, Words, cues, hash, is_identifier_key, is_label, sets_again, written,
};
use outrigger_plugin::Finding;
use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::kind::UNDONE;

const REVERTS: Cues = cues!("undo|revert|rollback|roll back|reverse");
const REVERTING_COMMANDS: [&str; 4] = ["git revert", "git restore", "git checkout -- ", "git reset --hard"];
const DESTROYS: Cues = cues!("delete|remove|cancel|drop|destroy|void|revoke|discard");
const OPPOSITES: [(Cues, Cues); 7] = [
    (cues!("create|add|insert|new|grant"), DESTROYS),
    (DESTROYS, cues!("restore|reinstate")),
    (cues!("enable|activate"), cues!("disable|deactivate")),
    (cues!("disable|deactivate"), cues!("enable|activate")),
    (cues!("pause|suspend"), cues!("resume")),
    (cues!("resume"), cues!("pause|suspend")),
    (cues!("on"), cues!("off")),
];
/// How many changes back an undoing is looked for, and how much of their results is read.
const REACH: usize = 16;
const RESULT_BYTES: usize = 2000;

struct Change<'a> {
    step: &'a Step<'a>,
    values: Vec<(&'a str, &'a Value)>,
    /// The values' hashes, sorted.
    hashes: Vec<u64>,
}

pub fn find(story: &Story) -> Vec<Finding> {
    let changes: Vec<_> = story.steps.iter().filter(|step| step.is_change).map(Change::of).collect();
    let mut findings = Vec::new();
    let mut undone_by: FxHashMap<usize, usize> = FxHashMap::default();
    for (at, later) in changes.iter().enumerate() {
        let mut candidates = (at.saturating_sub(REACH)..at).rev().filter(|it| !undone_by.contains_key(it));
        let Some(undone) = candidates.find(|&it| later.undoes(&changes[it], story, it + 1 == at)) else {
            continue;
        };
        undone_by.insert(undone, at);
        let earlier = changes[undone].step;
        // Once the user has spoken, it may be a new wish. Scratch files are made to be removed,
        // and a record may be meant to pass through several states.
        let is_sure = (earlier.round == later.step.round || later.step.name.has(REVERTS))
            && !(later.step.name.has(DESTROYS) && later.names_a_file())
            && !later.overwrites(&changes[undone]);
        findings.push(UNDONE.hint_unless(is_sure).at(earlier.turn, &later.step.call.written()));
    }
    findings
}

impl<'a> Change<'a> {
    fn of(step: &'a Step<'a>) -> Self {
        let values = step.values();
        let mut hashes: Vec<_> = values.iter().map(|(_, value)| hash(value)).collect();
        hashes.sort_unstable();
        Self { step, values, hashes }
    }

    fn undoes(&self, earlier: &Self, story: &Story, is_latest: bool) -> bool {
        let step = self.step;
        let name = &self.step.name;
        if step.turn == earlier.step.turn || step.identity == earlier.step.identity {
            return false;
        }
        if let Some(command) =
            step.command().filter(|it| REVERTING_COMMANDS.iter().any(|git| it.contains(git)))
        {
            let mut labels = earlier.values.iter().filter_map(|(_, value)| value.as_str());
            let file = command.split_whitespace().next_back().unwrap_or_default();
            return earlier.names_a_file()
                && (matches!(file, "." | "--hard" | "HEAD") || labels.any(|it| it.ends_with(file)));
        }
        if step.call.name == earlier.step.call.name {
            return self.swaps(earlier) || self.flips(earlier) || self.overwrites(earlier);
        }
        let reverts = name.has(REVERTS);
        let is_opposite = reverts
            || OPPOSITES.iter().any(|(first, second)| earlier.step.name.has(first) && name.has(second))
            || negates(name, &earlier.step.name);
        (is_opposite && self.has_target_of(earlier))
            || (reverts && is_latest && self.values.is_empty())
            || ((reverts || name.has(DESTROYS)) && self.names_product_of(earlier, story))
    }

    /// The same values under other keys, as when an edit's old and new text change places.
    fn swaps(&self, earlier: &Self) -> bool {
        let has_direction =
            |(key, _): &(&str, &Value)| Words::of_name(key).has(cues!("old|new|before|after"));
        let is_passage = |(_, value): &(&str, &Value)| value.as_str().is_some_and(|text| !is_label(text));
        // With two values alone, it could be the way there and the way back.
        self.hashes == earlier.hashes
            && self.values != earlier.values
            && (self.values.iter().any(has_direction)
                || self.values.len() > 2 && self.values.iter().any(is_passage))
    }

    /// The same call with a switch the other way.
    fn flips(&self, earlier: &Self) -> bool {
        let (Some(now), Some(before)) = (self.step.named_arguments(), earlier.step.named_arguments()) else {
            return false;
        };
        let is_flipped = |(key, value): (&String, &Value)| {
            Words::of_name(key).has(cues!("on|enabled|active|locked|value|state"))
                && value.as_bool().is_some_and(|set| before.get(key) == Some(&Value::Bool(!set)))
        };
        self.values == earlier.values && now.iter().any(is_flipped)
    }

    /// The same fields of the same record, set again though the user has said nothing new.
    fn overwrites(&self, earlier: &Self) -> bool {
        self.step.round == earlier.step.round && sets_again(self.step, earlier.step)
    }

    fn has_target_of(&self, earlier: &Self) -> bool {
        let is_shared = |value: &Value| earlier.hashes.binary_search(&hash(value)).is_ok();
        let mut identifiers = self.values.iter().filter(|(key, _)| is_identifier_key(key)).peekable();
        match identifiers.peek() {
            Some(_) => identifiers.all(|(_, value)| is_shared(value)),
            None if self.values.is_empty() => earlier.values.is_empty(),
            None => self.values.iter().all(|(_, value)| is_shared(value)),
        }
    }

    /// Whether it names something that first came up in the earlier change's result.
    fn names_product_of(&self, earlier: &Self, story: &Story) -> bool {
        let holds = |text: &str, label: &str| text[..text.floor_char_boundary(RESULT_BYTES)].contains(label);
        let just_before = story.episode.messages[..=earlier.step.turn as usize].iter().rev().take(4 * REACH);
        let is_product = |label: String| {
            label.len() >= 3
                && is_label(&label)
                && holds(earlier.step.result_text(), &label)
                && !holds(&earlier.step.call.arguments, &label)
                && !just_before.clone().any(|message| holds(&message.text, &label))
        };
        self.values.iter().take(REACH).map(|(_, value)| written(value)).any(is_product)
    }

    fn names_a_file(&self) -> bool {
        self.values.iter().any(|(key, _)| Words::of_name(key).has(cues!("path|file|filename")))
    }
}

/// As `unpin` does to `pin`.
fn negates(name: &Words, earlier: &Words) -> bool {
    let mut verbs = name.list.iter().filter_map(|word| word.text.strip_prefix("un"));
    verbs.any(|verb| earlier.list.iter().any(|word| word.text == verb))
}
