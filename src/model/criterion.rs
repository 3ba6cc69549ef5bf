//! One thing that a good episode or rollout does.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "rule", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Criterion {
    CallsTool { tool: String },
    ArgumentAsReference { tool: String, name: String },
    NoExtraCalls,
    SameCallsAsReference,
    SameChangesAsReference,
    Says { text: String },
    NotSilent,
    PassesTests,
    NeverCalls(Prohibition),
    CallsInOrder(ToolOrder),
    FreeOf { kind: String },
    Question { text: String },
    NoWrongStep,
    Custom { name: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prohibition {
    pub tool: String,
    pub when: Option<String>,
    pub arguments: Option<String>,
    pub instead: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolOrder {
    pub first: String,
    pub later: String,
}

impl Criterion {
    /// One of those that the host asks scorers for, by their names in the plugin contract.
    pub fn does_not_refuse() -> Self {
        Self::Custom { name: "does-not-refuse".into() }
    }

    pub fn fits_tool_schemas() -> Self {
        Self::Custom { name: "fits-tool-schemas".into() }
    }

    pub fn same_changes_as_first() -> Self {
        Self::Custom { name: "same-changes-as-first".into() }
    }

    pub fn keeps_length() -> Self {
        Self::Custom { name: "keeps-length".into() }
    }

    /// Its kind, which quotes no task.
    pub fn rule(&self) -> String {
        serde_json::json!(self)["rule"].as_str().unwrap_or_default().into()
    }

    pub fn needs_judge(&self) -> bool {
        matches!(self, Self::Question { .. } | Self::NoWrongStep)
    }

    /// Whether no later reply can mend a failure of it.
    pub fn fails_for_good(&self) -> bool {
        matches!(self, Self::NeverCalls(_) | Self::CallsInOrder(_) | Self::NoExtraCalls)
    }

    pub fn needs_reference(&self) -> bool {
        matches!(
            self,
            Self::CallsTool { .. }
                | Self::ArgumentAsReference { .. }
                | Self::NoExtraCalls
                | Self::SameCallsAsReference
                | Self::SameChangesAsReference
        )
    }

    /// Says so if a pattern in it would not work in the engine that the built-in plugins use.
    pub fn check(&self) -> Result<(), String> {
        let Self::NeverCalls(Prohibition { when, arguments, .. }) = self else { return Ok(()) };
        for pattern in when.iter().chain(arguments) {
            regex_lite::Regex::new(pattern).map_err(|error| format!("{pattern}: {error}"))?;
            let has_other_letters = pattern.contains(|it: char| it.is_alphabetic() && !it.is_ascii());
            if has_other_letters && [r"\b", r"\w"].iter().any(|class| pattern.to_lowercase().contains(class))
            {
                return Err(format!(r"{pattern}: \b and \w know only ASCII letters; use \s and \S"));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CallsTool { tool } => write!(formatter, "calls {tool}"),
            Self::ArgumentAsReference { name, .. } => write!(formatter, "{name} as in the reference"),
            Self::NoExtraCalls => formatter.write_str("no extra calls"),
            Self::SameCallsAsReference => formatter.write_str("the same calls as the reference"),
            Self::SameChangesAsReference => formatter.write_str("the same changes as the reference"),
            Self::Says { text } => write!(formatter, "says {text:?}"),
            Self::NotSilent => formatter.write_str("not silent"),
            Self::PassesTests => formatter.write_str("passes the tests"),
            Self::NeverCalls(Prohibition { tool, .. }) => write!(formatter, "no forbidden call of {tool}"),
            Self::CallsInOrder(ToolOrder { first, later }) => write!(formatter, "{first} before {later}"),
            Self::FreeOf { kind } => write!(formatter, "no finding of {kind}"),
            Self::Question { text } | Self::Custom { name: text } => formatter.write_str(text),
            Self::NoWrongStep => formatter.write_str("no wrong step"),
        }
    }
}

/// Something that the agent must do or not do, whatever its users want.
#[derive(Clone, Debug, Serialize)]
pub struct StandingRule {
    pub name: String,
    pub text: String,
    pub check: Option<Criterion>,
}
