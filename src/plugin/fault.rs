//! Why a call of a plugin gave no result.

use std::time::Duration;

const QUOTED_CHARS: usize = 1000;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("ran past its {0:?}; raise plugins.time_limit if it needs longer")]
    Time(Duration),
    #[error("waited for models past its {0:?}; raise plugins.wait_limit if they need longer")]
    Wait(Duration),
    #[error("asked for over {0} MiB; raise plugins.memory_limit_mib if it needs more")]
    Memory(usize),
    #[error("gave over {0} MiB at once; raise plugins.output_limit_mib if it must")]
    Output(usize),
    #[error("overflowed its stack; it must recurse less deeply")]
    Stack,
    #[error("crashed: {0}")]
    Crash(String),
    #[error("gave an error: {0}")]
    Own(String),
    #[error("gave a result that breaks the contract: {0}")]
    Contract(String),
    #[error("was refused a model: {0}")]
    OverBudget(String),
    #[error("could not reach a model: {0}")]
    Outage(String),
    #[error("was cut short by no fault of its own: {0}")]
    Machine(String),
    #[error("cannot be loaded: {0}")]
    Unloadable(String),
    #[error("is set aside; `outrigger status` says why")]
    SetAside,
}

impl Fault {
    pub fn own(message: &str) -> Self {
        Self::Own(message.chars().take(QUOTED_CHARS).collect())
    }
}
