//! Ollama runs a model either with an adapter or without, and loads it afresh at each change. So our requests
//! for one name go together.

use tokio::sync::watch;

#[derive(Default)]
struct Current {
    model: String,
    requests: usize,
}

/// Any number of requests may hold it at once, if all are for the same model.
#[derive(Default)]
pub(super) struct ModelLock(watch::Sender<Current>);

/// Hold it during a request.
pub(super) struct ModelGuard<'a>(&'a ModelLock);

impl ModelLock {
    /// Waits until no request for another model is under way.
    pub async fn acquire(&self, model: &str) -> ModelGuard<'_> {
        let mut changes = self.0.subscribe();
        let join = |current: &mut Current| {
            let may_join = current.requests == 0 || current.model == model;
            if may_join {
                *current = Current { model: model.into(), requests: current.requests + 1 };
            }
            may_join
        };
        while !self.0.send_if_modified(join) {
            changes.changed().await.expect("the sender is `self`");
        }
        ModelGuard(self)
    }
}

impl Drop for ModelGuard<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|current| current.requests -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_for_one_model_go_together() {
        let model_lock = ModelLock::default();
        let order = RefCell::new(String::new());
        let ask = async |model| {
            let _guard = model_lock.acquire(model).await;
            order.borrow_mut().push_str(model);
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        futures_util::future::join_all(["a", "b", "a", "b", "a"].map(ask)).await;
        assert_eq!(order.into_inner(), "aaabb");
    }
}
