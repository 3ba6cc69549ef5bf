//! The statistics of scores, judges, batches and promotion. No I/O.

mod agreement;
mod arms;
mod betting;
mod cap;
mod deadline;
mod interval;
mod logistic;
mod means;
mod slices;

pub use agreement::{agreement, chance_of_excess};
pub use arms::{Reading, compare_arms};
pub use betting::{Bet, e_value, e_value_above, negated};
pub use cap::{capped, in_turns};
pub use interval::{mean_difference, ratio, sampled_share, share};
pub use logistic::{Example, fit_scales};
pub use means::{by_source, by_source_in_order, known_mean, mean};
pub use slices::by_slice;
