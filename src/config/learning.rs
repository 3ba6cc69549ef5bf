//! The jobs from the split to training.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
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
        own_model: bool = true,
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
    Anchors {
        per_kind: usize = 24,
        max_requests: usize = 1000,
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
        /// None for `grpo`, or `examples` where no adapter can be loaded.
        method: Option<MethodName> = None,
        echo_weight: Fraction = Fraction(0.1),
        teacher: Option<String> = None,
        reflector: Option<String> = None,
        #[serde(with = "humantime_serde")]
        lease: Duration = Duration::from_mins(10),
        /// A Jinja file that the worker renders with, in the place of the model's own template.
        chat_template: Option<PathBuf> = None,
        /// By the name that a model is served as, its name on Hugging Face or its folder.
        weights: BTreeMap<String, String> = BTreeMap::new(),
    }
}

impl Train {
    /// What the worker loads to train the model that is served by this name.
    pub fn weights_of<'a>(&'a self, served: &'a str) -> &'a str {
        self.weights.get(served).map_or(served, String::as_str)
    }

    /// It is read when it is needed, so that a missing file keeps no sidecar from serving.
    pub fn read_chat_template(&self) -> anyhow::Result<Option<String>> {
        let Some(path) = &self.chat_template else { return Ok(None) };
        let text = std::fs::read_to_string(path).with_context(|| {
            format!("train.chat_template names {}, which cannot be read as UTF-8 text", path.display())
        })?;
        Ok(Some(text.trim_start_matches('\u{feff}').into()))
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

pub const FEW_USERS_ADVICE: &str =
    "with few users, split.by = \"episode\" counts each new episode on its own";
