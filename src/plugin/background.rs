//! Threads that yield the processor to the proxy's, as do any threads that they start.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Only its threads for blocking work are used. They are kept from one request to the next.
static KEPT_THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_current_thread().thread_name("background").on_thread_start(yield_to_the_proxy).build();
    runtime.expect("a runtime with no drivers asks nothing of the system")
});

/// Does `work` on a new such thread.
pub fn in_background<T: Send>(work: impl FnOnce() -> T + Send) -> anyhow::Result<T> {
    let politely = || {
        yield_to_the_proxy();
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("background".into()).spawn_scoped(scope, politely)?;
        thread.join().map_err(|_| anyhow::anyhow!("the work panicked; see the log"))
    })
}

/// The same on a thread that is there already, for work that is short and frequent.
pub fn spawn_in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    KEPT_THREADS.spawn_blocking(work)
}

fn yield_to_the_proxy() {
    // Only Linux has a priority for each thread.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::setpriority_process(None, 5);
    }
}
