//! The statistics of scores, judges, batches and promotion. No I/O.

mod agreement;
mod betting;
mod cap;
mod interval;
mod logistic;
mod paired;
mod slices;

pub use agreement::{agreement, chance_of_excess};
pub use cap::{capped, in_turns};
pub use interval::{mean_difference, sampled_share, share};
pub use logistic::{Example, fit_scales};
pub use paired::{MAX_MISSING_SHARE, compare, known_mean, mean};
pub use slices::by_slice;
