//! `outrigger --help`: the commands of the main path first, and the rest by what they are for.

use clap::{Command, CommandFactory};

use super::arguments::Arguments;

const GROUPS: &[(&str, &[&str])] = &[
    ("From your agent to a promotion", &["serve", "import", "learn", "review", "promote", "status"]),
    ("Try it and set it up", &["demo", "report", "init", "doctor", "completions"]),
    ("Tell it what was right", &["inbox", "answer", "feedback", "label", "rubric"]),
    ("Change what is live", &["approve", "decline", "rollback", "pin", "unpin"]),
    ("Run one step", &["run", "cancel", "eval", "gate", "runs"]),
    (
        "See how the agent fails",
        &["timeline", "modes", "episodes", "calls", "doubts", "rubrics", "judges", "fits", "versions"],
    ),
    (
        "See what is trained on",
        &["tasks", "worlds", "rollouts", "rollout", "hacks", "batches", "pilots", "steps"],
    ),
    ("See what was learnt", &["checkpoints", "diff", "playbook", "verdicts", "releases", "explain"]),
    ("Move or erase data", &["export", "collect", "backup", "restore", "forget"]),
    ("Extend it", &["plugin", "replay"]),
];

/// The parser. clap itself lists all commands under one heading.
pub fn with_grouped_help() -> Command {
    let parser = Arguments::command();
    let heading = *parser.get_styles().get_header();
    let literal = *parser.get_styles().get_literal();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (purpose, names) in GROUPS {
        template += &format!("\n{heading}{purpose}:{heading:#}\n");
        for command in names.iter().filter_map(|name| parser.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {literal}{:12}{literal:#} {about}\n", command.get_name());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}\n\n");
    template +=
        "`outrigger COMMAND --help` has a command's options. A unique part of an id is enough for most.\n";
    parser.help_template(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let parser = Arguments::command();
        let mut commands = Vec::from_iter(parser.get_subcommands().map(Command::get_name));
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| names.iter().copied()));
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
