//! What is stored of the traffic, and for how long.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use super::{Pattern, count};

table! {
    Episodes {
        #[serde(with = "humantime_serde")]
        quiet: Duration = Duration::from_mins(10),
    }
}

table! {
    Retention {
        #[serde(with = "humantime_serde")]
        max_age: Duration = Duration::from_hours(90 * 24),
        max_size_mib: NonZeroUsize = count(10 * 1024),
        #[serde(with = "humantime_serde")]
        keep_tasks: Duration = Duration::from_hours(365 * 24),
    }
}

impl Retention {
    pub fn max_bytes(&self) -> u64 {
        (self.max_size_mib.get() as u64).saturating_mul(1 << 20)
    }
}

table! {
    Privacy {
        secret_patterns: Vec<Pattern> = Vec::new(),
        pseudonyms: bool = false,
        personal_patterns: BTreeMap<String, Pattern> = BTreeMap::new(),
        pseudonym_key_env: Option<String> = None,
    }
}

impl Privacy {
    pub fn has_pseudonyms(&self) -> bool {
        self.pseudonyms || !self.personal_patterns.is_empty()
    }
}
