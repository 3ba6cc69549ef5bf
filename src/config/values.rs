//! Values that are checked as they are read.

use std::num::NonZeroUsize;

use serde::Deserialize;

pub(super) fn count(default: usize) -> NonZeroUsize {
    NonZeroUsize::new(default).expect("no default count is zero")
}

/// A regular expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(pub regex::Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        text.parse().map(Self)
    }
}

/// A number strictly between 0 and 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Share(pub(super) f64);

impl Share {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let within = value > 0.0 && value < 1.0;
        within
            .then_some(Self(value))
            .ok_or(format!("{value} is out of range; give a share above 0 and below 1, such as 0.05"))
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Fraction(pub f64);

impl TryFrom<f64> for Fraction {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let within = (0.0..=1.0).contains(&value);
        within.then_some(Self(value)).ok_or(format!("{value} is out of range; give a number from 0 to 1"))
    }
}
