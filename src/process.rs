//! Starting another program so that it has none of the sidecar's keys, and none of it outlives its use.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Kills a program with all that it started.
pub struct Group(Option<Pid>);

impl Group {
    /// Lets them run on.
    pub fn spare(mut self) {
        self.0 = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // It fails if they have all ended.
        let _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

/// It inherits only `PATH` and the variables named.
pub fn command(program: &str, pass_env: &[String]) -> Command {
    let inherited = pass_env.iter().map(String::as_str).chain(["PATH"]);
    let mut command = Command::new(program);
    command.env_clear().envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Takes the command, since that holds open any pipe that it was given.
pub fn spawn(mut command: Command) -> io::Result<(Child, Group)> {
    let child = command.process_group(0).spawn()?;
    let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    Ok((child, Group(leader)))
}
