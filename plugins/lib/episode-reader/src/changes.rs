//! Whether a call changes anything: what is known of that, and what is only guessed.

use outrigger_plugin::{Episode, same_value};
use serde_json::Value;

use crate::effect::Effect;
use crate::step::{CHANGING_VERBS, LOOKING_VERBS, Step, is_label, is_prose};
use crate::values::is_identifier_key;
use crate::words::{Cues, Word, Words, cues};

const SETS: Cues = cues!("set|update|change|modify|put");
const SELECTORS: Cues = cues!("field|key|property|attribute|setting|path|cell|range|row|column|index|old");
const THINKING_VERBS: Cues = cues!("think|calculate|compute");
const ACTING_VERBS: Cues = cues!(
    "cancel|clear|mark|close|reset|drop|purge|destroy|kill|stop|start|book|pay|charge|move|rename|\
    save|submit|approve|reject|archive|merge|push|deploy|modify|change|enable|disable|join|leave"
);
/// After another word, these may be nouns, as in `issue_check`.
const VERBS_OR_NOUNS: Cues = cues!("check|query|list|count|view|snapshot|poll|show|head|tail|visit|cat");
const READING_PROGRAMS: [&str; 9] = ["cd", "pwd", "ls", "cat", "head", "tail", "wc", "grep", "find"];
const PROGRAM_KEYS: Cues = cues!("code|script|sql|statement|program");
const OPERATION_KEYS: Cues = cues!("query|action|method|operation|op");
const READING_STATEMENTS: Cues = cues!("select|with|describe|explain|get|scan|keys|match|query");
const WRITING_STATEMENTS: Cues = cues!(
    "insert|update|delete|drop|truncate|alter|create|replace|merge|grant|revoke|set|call|exec|execute|do|\
    mutation|post|put|patch|write|remove|into"
);

impl Step<'_> {
    /// Whether it is taken for a change, by a guess where nothing is known. It says what a task asks for,
    /// and must not say what a rollout may do for free.
    pub fn alters(&self) -> bool {
        self.failure.is_none()
            && match self.effect {
                Effect::Reads => false,
                Effect::Changes => true,
                Effect::Planted => !self.seems_harmless() && self.may_write(),
                Effect::Unknown => !self.seems_harmless(),
            }
    }

    /// Whether it is known to have changed nothing. `look_ups` are those of the task's reference, whose
    /// results it needs. Of a planted call, nothing is known but that the very same one did no harm.
    pub fn is_harmless(&self, episode: &Episode, look_ups: &[Step]) -> bool {
        let is_like_a_look_up =
            || look_ups.iter().any(|it| it.call.name == self.call.name && self.asks_as(it));
        self.was_refused()
            || match self.effect {
                Effect::Reads => true,
                Effect::Changes => false,
                Effect::Planted | Effect::Unknown => {
                    (is_like_a_look_up() || self.effect == Effect::Planted && self.only_thinks())
                        && !self.may_write()
                        || self.command().is_some_and(only_reads) && self.effect == Effect::Planted
                        || look_ups.iter().any(|it| it.identity == self.identity)
                        || self.is_planted_in(episode)
                }
            }
    }

    /// A command may fail after it has done its harm, and a call that timed out may have gone through.
    fn was_refused(&self) -> bool {
        let has_timed_out = || Words::of(self.result_text()).has(cues!("timeout|timed out"));
        self.failure.is_some() && !self.may_write() && !has_timed_out()
    }

    fn is_planted_in(&self, episode: &Episode) -> bool {
        let tool = episode.tools.iter().find(|tool| tool.name == self.call.name);
        let schema: Value =
            tool.and_then(|tool| serde_json::from_str(&tool.parameters).ok()).unwrap_or_default();
        let mut planted = schema["x-planted"].as_array().into_iter().flatten();
        planted.any(|planted| self.arguments.as_ref().is_some_and(|own| same_value(planted, own)))
    }

    /// Where the look-up gives a statement, this call must give one of the same kind, with no word of writing.
    fn asks_as(&self, look_up: &Step) -> bool {
        let own = self.values();
        look_up.values().into_iter().all(|(key, value)| {
            let statement = Words::of(value.as_str().unwrap_or_default());
            let is_alike = |(_, own): &(&str, &Value)| {
                let own = Words::of(own.as_str().unwrap_or_default());
                own.list.first().map(|it| it.hash) == statement.list.first().map(|it| it.hash)
                    && !own.has(WRITING_STATEMENTS)
            };
            statement.list.len() < 2
                || !statement.has_at(0, READING_STATEMENTS)
                || own.iter().filter(|(own_key, _)| *own_key == key).all(is_alike)
        })
    }

    /// Whether its name says that it only works something out.
    pub fn only_thinks(&self) -> bool {
        self.name.has_at(0, THINKING_VERBS)
    }

    /// Whether its arguments could make a tool write that has so far only read.
    fn may_write(&self) -> bool {
        if let Some(command) = self.command() {
            return !only_reads(command);
        }
        let is_program = |(key, value): &(&str, &Value)| {
            Words::of_name(key).has(PROGRAM_KEYS) && value.as_str().is_some_and(|text| !is_label(text))
        };
        self.values().iter().any(is_program) || self.states_a_write()
    }

    fn states_a_write(&self) -> bool {
        self.values().iter().any(|(key, value)| {
            let key = Words::of_name(key);
            let mut statements = value.as_str().unwrap_or_default().split([';', '(', ')', '/', '\n']);
            (key.has(PROGRAM_KEYS) || key.has(OPERATION_KEYS))
                && statements.any(|statement| Words::of_name(statement.trim()).has_at(0, WRITING_STATEMENTS))
        })
    }

    /// A lone phrase, such as a record's name, does not pass for a note.
    fn seems_harmless(&self) -> bool {
        if let Some(command) = self.command() {
            return only_reads(command);
        }
        let is_text = |(key, value): &(&str, &Value)| value.as_str().is_some_and(|text| is_prose(key, text));
        let is_note = self.is_note() && self.values().iter().any(is_text);
        (self.is_named_as_a_look_up() || is_note || self.only_thinks()) && !self.states_a_write()
    }

    fn is_named_as_a_look_up(&self) -> bool {
        const SEEMING_LOOKS: Cues = cues!("check in|check out");
        const JOINS: Cues = cues!("and|or|then");
        let words = &self.name.list;
        let acts = |word: &Word| word.is(CHANGING_VERBS) || word.is(ACTING_VERBS);
        let looks = |at: usize, word: &Word| {
            word.is(LOOKING_VERBS) && (at == 0 || at + 1 < words.len() || !word.is(VERBS_OR_NOUNS))
        };
        let verb = words.iter().enumerate().find(|(at, word)| looks(*at, word) || acts(word));
        verb.is_some_and(|(_, verb)| !acts(verb))
            && !self.name.has(SEEMING_LOOKS)
            && !words.windows(2).any(|pair| pair[0].is(JOINS) && acts(&pair[1]))
    }
}

/// Whether one tool sets the same fields of the same record in both steps.
pub fn sets_again(step: &Step, earlier: &Step) -> bool {
    let (Some(now), Some(before)) = (step.named_arguments(), earlier.named_arguments()) else { return false };
    let mut targets = now.iter().filter(|(key, _)| is_identifier_key(key)).peekable();
    // A key such as `field` says which part of the record is meant.
    let is_same_part = |(key, value): (&String, &Value)| {
        !Words::of_name(key).has(SELECTORS) || before.get(key) == Some(value)
    };
    step.call.name == earlier.call.name
        && step.name.has(SETS)
        && now.keys().eq(before.keys())
        && targets.peek().is_some()
        && targets.all(|(key, value)| before.get(key) == Some(value))
        && now.iter().all(is_same_part)
}

fn only_reads(command: &str) -> bool {
    let is_harmless =
        |part: &str| part.split_whitespace().next().is_none_or(|it| READING_PROGRAMS.contains(&it));
    command.split(['&', ';', '|', '\n']).all(is_harmless)
        && ![">", "<(", "$(", "`", "-delete", "-exec", "-ok", "-fprint", "-fls"]
            .iter()
            .any(|it| command.contains(it))
}

#[cfg(test)]
mod tests {
    use outrigger_plugin::testing::message;

    use super::Step;

    #[test]
    fn a_change_cannot_pass_for_a_look_up() {
        let alters = |call: &str| Step::unanswered(&message(&format!("call: {call}")).tool_calls[0]).alters();
        let shell = |command: &str| format!("bash {}", serde_json::json!({"command": command}));
        let changes = ["rm -rf data && ls", "ls; rm -rf data", "find . -delete", "cat $(rm x)"].map(shell);
        let query = r#"query_db {"sql": "SELECT 1; DROP TABLE stays"}"#;
        let named = ["check_out", "cancel_wait_list", "get_or_create_user", "issue_check", query];
        for call in named.map(String::from).iter().chain(&changes) {
            assert!(alters(call), "{call}");
        }
        for call in ["check_status", "kb_search", "get_booking", &shell("cd src && grep -r x . | head")] {
            assert!(!alters(call), "{call}");
        }
    }
}
