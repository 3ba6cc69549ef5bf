//! The jobs from the split to training.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use super::{Fraction, Share, count};
use crate::model::MethodName;

table! {
    Split {
        by: SplitBy = SplitBy::User,
        held_out: Share = Share(0.3),
        max_source_share: Share = Share(0.1),
    }
}

table! {
    Judges {
        labels: NonZeroUsize = count(100),
        min_kappa: Share = Share(0.3),
        max_bias: Share = Share(0.25),
        episodes_per_run: NonZeroUsize = count(50),
        random_share: Share = Share(0.25),
    }
}

table! {
    Audit {
        max_episodes: NonZeroUsize = count(1000),
    }
}

table! {
    Simulate {
        min_fidelity: Fraction = Fraction(0.8),
    }
}

table! {
    Calibrate {
        rollouts: NonZeroUsize = count(2),
        temperature: f64 = 1.0,
        hinted_rollouts: usize = 4,
        generations: usize = 2,
        max_tasks: NonZeroUsize = count(512),
    }
}

table! {
    Curate {
        min_tasks: NonZeroUsize = count(16),
        max_tasks: NonZeroUsize = count(256),
        old_share: Fraction = Fraction(0.2),
    }
}

table! {
    Train {
        method: MethodName = MethodName::Grpo,
        echo_weight: Fraction = Fraction(0.1),
        teacher: Option<String> = None,
        reflector: Option<String> = None,
        #[serde(with = "humantime_serde")]
        lease: Duration = Duration::from_mins(10),
    }
}

table! {
    Pilots {
        steps: u32 = 8,
        min_tasks: NonZeroUsize = count(8),
        skip: Vec<String> = Vec::new(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitBy {
    User,
    Episode,
}
