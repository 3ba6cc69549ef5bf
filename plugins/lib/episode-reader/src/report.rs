//! The lesson that a finding reports, in the lines of its advice that start with `wanted:`.

use outrigger_plugin::{Finding, ToolCall};

use crate::prose::{Complaint, Content, Manner};

const WANTED: &str = "wanted: ";

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// With only the arguments that are known.
    pub call: Option<ToolCall>,
    pub reply: Option<String>,
    pub contents: Vec<Content>,
    pub manners: Vec<Manner>,
    /// The label of the passage that the reply should draw on.
    pub source: Option<String>,
}

impl Report {
    /// None if it reports none, or does not blame its turn.
    pub fn of(finding: &Finding) -> Option<Self> {
        let mut report = Self::default();
        let mut rest = finding.advice.as_deref().filter(|_| finding.weight > 0.0)?;
        while !rest.is_empty() {
            let (line, later) = rest.split_once('\n').unwrap_or((rest, ""));
            let wanted = line.strip_prefix(WANTED).unwrap_or_default().trim();
            match wanted.split_once(' ').unwrap_or_default() {
                ("reply", first) => {
                    report.reply = Some(format!("{first}\n{later}").trim().into());
                    break;
                }
                ("call", call) => {
                    let (name, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
                    report.call = Some(ToolCall {
                        id: "wanted".into(),
                        name: name.into(),
                        arguments: arguments.into(),
                    });
                }
                ("source", label) => report.source = Some(label.into()),
                _ => {
                    report.contents.extend(Content::named(wanted));
                    report.manners.extend(Manner::named(wanted));
                }
            }
            rest = later;
        }
        (report != Self::default()).then_some(report)
    }
}

impl Complaint {
    /// In the form that [`Report::of`] reads.
    pub fn advice(&self) -> Option<String> {
        let one_line = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ");
        let fact = self.fact.iter().map(|fact| Content::Holds(one_line(fact)).to_string());
        let source = self.source.iter().map(|label| format!("source {label}"));
        let wanted = fact.chain(self.wishes.iter().map(ToString::to_string)).chain(source);
        let lines = Vec::from_iter(wanted.map(|it| format!("{WANTED}{}", one_line(&it))));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
