//! The statistics of scores, judges, batches and promotion. No I/O.

mod agreement;
mod arms;
mod betting;
mod cap;
mod interval;
mod logistic;
mod paired;
mod slices;

pub use agreement::{agreement, chance_of_excess};
pub use arms::{Reading, compare_arms};
pub use cap::{capped, in_turns};
pub use interval::{mean_difference, ratio, sampled_share, share};
pub use logistic::{Example, fit_scales};
pub use paired::{MAX_MISSING_SHARE, by_source, harm, improvement, known_mean, mean, scores};
pub use slices::by_slice;
