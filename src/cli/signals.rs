//! Stopping a command from outside.

use std::io;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

const INTERRUPTED: u8 = 130;

/// Listens from now on, and resolves at the first request to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Drops the work at Ctrl-C, or when the terminal closes, which kills the processes that it started.
pub async fn until_stopped(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let stop = stop_signal()?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        outcome = work => return outcome,
        () = stop => {}
        _ = hangup.recv() => {}
    }
    Ok(INTERRUPTED.into())
}
