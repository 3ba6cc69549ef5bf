//! The statistics of scores, judges, batches and promotion. No I/O.

mod agreement;
mod arms;
mod betting;
mod cap;
mod interval;
mod logistic;
mod means;
mod slices;

pub use agreement::{agreement, chance_of_excess};
pub use arms::{Reading, compare_arms};
pub use betting::{e_value, e_value_above, interval as betting_interval, negated, values_lacking};
pub use cap::{capped, in_turns};
pub use interval::{mean_difference, ratio, sampled_share, share};
pub use logistic::{Example, fit_scales};
pub use means::{by_source, known_mean, mean};
pub use slices::by_slice;
