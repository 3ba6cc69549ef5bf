//! Sets the process up, and turns a command's outcome into its exit status.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::FromArgMatches;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::arguments::{Arguments, Command};
use super::dispatch::execute;
use super::help::with_grouped_help;
use super::output::show;
use crate::telemetry::Telemetry;

/// The exit status of any error. 1 is left for a gate, a replay or a test that says no.
const FAILED: u8 = 2;
const SIDECAR_LOG_FILTER: &str = "warn,outrigger=info";
const COMMAND_LOG_FILTER: &str = "error";

/// Runs the `outrigger` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Arguments::from_arg_matches(&with_grouped_help().get_matches())
        .unwrap_or_else(|it| it.exit())
        .command;
    allow_many_files();
    if std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let is_serving = matches!(command, Command::Serve(_));
    let _telemetry = Telemetry::start(if is_serving { SIDECAR_LOG_FILTER } else { COMMAND_LOG_FILTER });
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(command));
        // A job in progress would otherwise hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        show::aside(&format!("error: {error:#}"));
        FAILED.into()
    })
}

/// Each stream takes two sockets and each segment a file, and the usual soft limit is 1,024.
fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(1 << 16).max(limit.current.unwrap_or(0));
    // Where it is refused, the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.and(Some(wanted)), ..limit });
}
