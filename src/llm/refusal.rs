//! Why a request for a model got no reply.

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// Our own, which says nothing of the caller or the model.
    #[error("{0}")]
    Store(String),
    #[error("{0}")]
    OverBudget(String),
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Unavailable(String),
    /// The same request may well succeed later.
    #[error("{0}")]
    Outage(String),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Store(format!("{:#}", anyhow::Error::from(error)))
    }
}
