//! Identifiers. Each starts with its kind, and is unique across machines.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

/// 128 bits of the SHA-256 of some bytes, in hex.
pub fn digest_bytes(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// The whole SHA-256, as `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A number from 0 to 1 that looks random, and is always the same for the same content.
pub fn stable_fraction(content: &impl Serialize) -> f64 {
    f64::from(u32::from_str_radix(&digest(content)[..8], 16).expect("a digest is hex")) / f64::from(u32::MAX)
}

/// The digest of a value's JSON.
pub fn digest(content: &impl Serialize) -> String {
    digest_bytes(&serde_json::to_vec(content).expect("our records are valid JSON"))
}

/// The digest of `content` as the empty list that ends it takes one of `items` after another. Each is hashed once.
pub fn growing_digests<T: Serialize>(content: &impl Serialize, items: &[T]) -> Vec<String> {
    const END: &[u8] = b"]]";
    let empty = serde_json::to_vec(content).expect("our records are valid JSON");
    let mut hash = Sha256::new_with_prefix(empty.strip_suffix(END).expect("a tuple that ends in a list"));
    let mut digests = Vec::new();
    for item in items {
        hash.update(if digests.is_empty() { "" } else { "," });
        hash.update(serde_json::to_vec(item).expect("our records are valid JSON"));
        digests.push(hex::encode(&hash.clone().chain_update(END).finalize()[..16]));
    }
    digests
}

/// The kind, if it is given, and the rest of a part of an id. None if it cannot be one.
pub fn kind_and_digits(part: &str) -> Option<(Option<&str>, &str)> {
    // A rollout's id ends in a hyphen and its number.
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_digits(part) {
        return Some((None, part));
    }
    part.split_once('-').filter(|(_, digits)| is_digits(digits)).map(|(kind, digits)| (Some(kind), digits))
}

pub trait Id: Sized + AsRef<str> {
    fn with_suffix(suffix: &str) -> Self;

    /// An id that sorts after those made before it.
    fn fresh() -> Self {
        Self::from_bits(uuid::Uuid::now_v7().as_u128())
    }

    /// The number that an id of ours is written from.
    fn bits(&self) -> u128 {
        self.as_ref().rsplit('-').next().and_then(|hex| u128::from_str_radix(hex, 16).ok()).unwrap_or(0)
    }

    fn from_bits(bits: u128) -> Self {
        Self::with_suffix(uuid::Uuid::from_u128(bits).simple().encode_lower(&mut [0; 32]))
    }

    /// The same id for the same content, which is what makes a job safe to repeat.
    fn of(content: &impl Serialize) -> Self {
        Self::with_suffix(&digest(content))
    }
}

macro_rules! ids {
    ($($name:ident $kind:literal),*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        pub struct $name(String);

        impl Id for $name {
            fn with_suffix(suffix: &str) -> Self {
                Self([concat!($kind, "-"), suffix].concat())
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

ids!(
    CallId "call", EpisodeId "episode", PreambleId "preamble", RubricId "rubric", TaskId "task",
    BatchId "batch", CheckpointId "checkpoint", RunId "run", UserKey "user", FailureModeId "mode",
    WorldId "world", VersionId "version", HackId "hack", ReleaseId "release"
);

impl EpisodeId {
    /// None for the id of anything else.
    pub fn parse(id: &str) -> Option<Self> {
        id.strip_prefix("episode-").map(Self::with_suffix)
    }

    /// From an id, or else from a label.
    pub fn named(agent: &str, name: &str) -> Self {
        Self::parse(name)
            .filter(|id| *id == Self::from_bits(id.bits()))
            .unwrap_or_else(|| Self::labelled(agent, name))
    }

    /// The id of the episode that an agent gives this label.
    pub fn labelled(agent: &str, label: &str) -> Self {
        Self::of(&(agent, label))
    }
}

impl UserKey {
    pub fn named(user: &str) -> Self {
        Self::of(&user)
    }
}
