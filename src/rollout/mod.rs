//! The one environment behind calibration, training, gates and evaluations, and the sampling of rollouts in it.

mod environment;
mod evaluation;
mod forecast;
mod policy;
mod probe;
mod program;
mod replay;
mod sampler;
mod scoring;
mod writing;

pub use environment::{Environment, Opening, RolloutError, StepResult};
pub use evaluation::{Eval, EvalRequest};
pub use forecast::Forecast;
pub use policy::Policy;
pub use replay::ReplayedRollout;
pub use sampler::{Playable, Sampler, SamplingFailure};
