//! Bars for long work. They are drawn on a terminal alone.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::show;
use crate::cli::client::Client;
use crate::telemetry::Tally;

const TICK: Duration = Duration::from_millis(250);
const UNCOUNTED: &str = "{spinner} {msg} ({elapsed})";
const COUNTED: &str = "{bar:24} {msg} {human_pos} of {human_len}, about {eta} left";
const BYTES: &str = "{bar:24} {msg} {bytes} of {total_bytes}, about {eta} left";

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

/// Shows that work of unknown length is alive, until it is dropped.
pub fn spinner(message: &str) -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_style(style(UNCOUNTED)).with_message(message.to_owned());
    let bar = bar.with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(TICK);
    bar
}

/// A spinner that logs a line instead where there is no terminal.
pub fn announced(message: &str) -> ProgressBar {
    let bar = spinner(message);
    if bar.is_hidden() {
        show::aside(&format!("[{message}]"));
    }
    bar
}

/// Makes a spinner a bar while its work is counted.
pub fn draw(bar: &ProgressBar, tally: Option<Tally>) {
    bar.set_style(style(if tally.is_some() { COUNTED } else { UNCOUNTED }));
    if let Some(Tally { done, total }) = tally {
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// A pipe has a `total` of 0.
pub fn of_bytes(message: &str, total: u64) -> ProgressBar {
    let bar = spinner(message);
    if total > 0 {
        bar.set_length(total);
        bar.set_style(style(BYTES));
    }
    bar
}

/// Shows how far the store's owner has come with a request that takes long.
pub async fn following<T>(client: &Client, message: &str, request: impl Future<Output = T>) -> T {
    let bar = spinner(message);
    let watch = async {
        while !bar.is_hidden() {
            tokio::time::sleep(TICK).await;
            draw(&bar, client.get("progress").await.unwrap_or_default());
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = request => outcome,
        never = watch => never,
    }
}
