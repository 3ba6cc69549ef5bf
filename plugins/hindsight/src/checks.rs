//! A lesson as criteria and as a failure mode. They say what was wanted, and only that.

use episode_reader::{Field, Request, fields, is_identifier_key, value_of, written};
use miners::free_of;
use outrigger_plugin::{Criterion, Episode, ToolArgument, ToolCall, same_value};

use crate::lesson::Lesson;
use crate::limits::{KEY_BYTES, clip};
use crate::wanted::Support;

const SCHEMA_VIOLATION: &str = "schema-violation";

/// One value of the wanted action.
pub struct Argument<'a> {
    pub tool: &'a str,
    pub field: Field,
    /// Whether it is known to be the only right one.
    pub is_known: bool,
}

impl Argument<'_> {
    pub fn criterion(&self) -> Criterion {
        Criterion::ArgumentAsReference(ToolArgument { tool: self.tool.into(), name: self.field.name() })
    }
}

impl Lesson<'_> {
    /// Those that the action gives.
    pub fn arguments(&self) -> Vec<Argument<'_>> {
        let request = Request::of(self.opening());
        let mut arguments = Vec::new();
        for call in &self.action.tool_calls {
            let given = fields(self.episode, call).into_iter().flatten().filter(|it| !it.value.is_null());
            arguments.extend(given.map(|field| Argument {
                tool: &call.name,
                is_known: self.knows(call, &field, &request),
                field,
            }));
        }
        arguments
    }

    fn knows(&self, call: &ToolCall, field: &Field, request: &Request) -> bool {
        let is_put_right = |it: &episode_reader::Correction| {
            (&it.tool, &it.field.keys) == (&call.name, &field.keys)
                && same_value(&it.field.value, &field.value)
        };
        if self.corrections.iter().any(is_put_right) {
            return true;
        }
        field.has_one_right_value(request)
            && match self.support {
                Support::Feedback | Support::Accepted => true,
                Support::Reported => false,
                Support::Unopposed => request.implies(&field.value),
                // The user names one fault at a time, so the other names and dates may be wrong too.
                Support::AskedFor => {
                    let is_copied =
                        is_identifier_key(field.key()) || field.value.is_number() || field.is_listed();
                    request.states(&field.value) && (is_copied || self.corrections.is_empty())
                }
            }
    }

    /// Whether a rollout must make the very calls of the action.
    pub fn is_known_whole(&self) -> bool {
        self.arguments().iter().all(|argument| argument.is_known)
    }

    /// The wanted tools, the arguments that are known, and no other call.
    pub fn criteria(&self) -> Vec<Criterion> {
        let (known, open): (Vec<_>, Vec<_>) = self.arguments().into_iter().partition(|it| it.is_known);
        let mut criteria: Vec<_> =
            self.tools().into_iter().map(|it| Criterion::CallsTool(it.into())).collect();
        // A tool that is called twice has one criterion for both values.
        for criterion in known.iter().map(Argument::criterion) {
            if !criteria.contains(&criterion) && open.iter().all(|it| it.criterion() != criterion) {
                criteria.push(criterion);
            }
        }
        criteria.push(Criterion::NoExtraCalls);
        // Free text may be put in any words, but it may not be left out.
        if open.iter().any(|it| it.field.is_required) && self.fits_its_schema() {
            criteria.push(Criterion::FreeOf(SCHEMA_VIOLATION.into()));
        }
        criteria
    }

    fn fits_its_schema(&self) -> bool {
        let (messages, tools) = (vec![self.action.clone()], self.episode.tools.clone());
        let (id, agent) = Default::default();
        let alone =
            Episode { id, agent, tools, rules: Vec::new(), messages, replies: vec![0], feedback: Vec::new() };
        free_of(&alone, SCHEMA_VIOLATION).value == Some(1.0)
    }

    /// The first known argument that the agent got wrong, with the value that it gave, if it had the right tools.
    pub fn wrong_argument(&self) -> Option<(Argument<'_>, Field)> {
        let calls = &self.reply().tool_calls;
        let has_the_tools =
            calls.iter().map(|it| &it.name).eq(self.action.tool_calls.iter().map(|it| &it.name));
        let mut known = self.arguments().into_iter().filter(|it| it.is_known && has_the_tools && self.failed);
        known.find_map(|argument| {
            let [call] = calls.iter().filter(|call| call.name == argument.tool).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let made = argument.field.with(value_of(&fields(self.episode, call)?, &argument.field).clone());
            (!same_value(&made.value, &argument.field.value)).then_some((argument, made))
        })
    }

    /// It shows only values that a schema lists. Any other is one user's own, and would make a mode of one.
    pub fn failure_mode(&self) -> String {
        let Some((Argument { tool, field, .. }, made)) = self.wrong_argument() else {
            return clip(&format!("missed {}", self.tools().join(", ")), KEY_BYTES).into();
        };
        let what = match &made.value {
            value if value.is_null() => "missing".into(),
            value if made.is_listed() || value.is_boolean() => format!("`{}`", written(value)),
            _ if !made.choices.is_empty() => "no listed value".into(),
            _ => "wrong".into(),
        };
        let should = match field.is_listed() || field.value.is_boolean() {
            true => format!(" when it should be `{}`", written(&field.value)),
            false => String::new(),
        };
        clip(&format!("`{}` is {what}{should}, in {tool}", field.name()), KEY_BYTES).into()
    }
}
