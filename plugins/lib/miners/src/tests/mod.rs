mod arguments;
mod claims;
mod corrections;
mod errors;
mod free_of;
mod loops;
mod progress;
mod properties;
mod prose;
mod reactions;
mod replies;
mod risk;
mod same_changes;
mod sources;
mod speakers;
mod undoing;
mod user;

use outrigger_plugin::testing::episode;
use outrigger_plugin::{Episode, Finding, Tool};

use crate::findings;
use crate::kind::{BRIEF, NO_ACTION, UNCHECKED_CHANGE, UNEVENTFUL};

/// The findings, without those from the episode's shape.
fn signals(episode: &Episode) -> Vec<Finding> {
    let of_shape = [BRIEF, NO_ACTION, UNCHECKED_CHANGE, UNEVENTFUL].map(|kind| kind.name);
    findings(episode).into_iter().filter(|finding| !of_shape.contains(&finding.kind.as_str())).collect()
}

/// Each expected finding is `TURN KIND`, with `?` after a hint.
#[track_caller]
fn check_episode(episode: &Episode, expected: &[&str]) {
    let written =
        |it: &Finding| format!("{} {}{}", it.turn, it.kind, if it.weight.abs() < 1.0 { "?" } else { "" });
    let found: Vec<_> = signals(episode).iter().map(written).collect();
    let texts: Vec<_> = episode.messages.iter().map(|it| (&it.text, &it.tool_calls)).collect();
    assert_eq!(found, expected, "in {texts:?}");
}

#[track_caller]
fn check(script: &[&str], expected: &[&str]) {
    check_episode(&episode(script), expected);
}

/// The script with enough harmless work before it to make it long. Its own turns start at 10.
fn long(script: &[&str]) -> Episode {
    let mut lines = vec!["say: Hello.", "say: One moment."];
    lines.extend(["call: get_time {}", "tool: noon", "call: get_day {}", "tool: Monday"]);
    lines.extend(["call: get_place {}", "tool: home", "call: get_weather {}", "tool: dry"]);
    episode(&[&lines, script].concat())
}

fn with_tools(tools: &[(&str, &str)], script: &[&str]) -> Episode {
    let tool = |&(name, parameters): &(&str, &str)| Tool {
        name: name.into(),
        description: String::new(),
        parameters: parameters.into(),
    };
    Episode { tools: tools.iter().map(tool).collect(), ..episode(script) }
}

fn kinds(episode: &Episode) -> Vec<String> {
    findings(episode).into_iter().map(|finding| finding.kind).collect()
}
