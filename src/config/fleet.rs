//! Many sidecars and one learner, around a bucket.

use std::time::Duration;

use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    pub role: FleetRole,
    pub bucket: BucketUrl,
    #[serde(with = "humantime_serde", default = "seconds::<30>")]
    pub ship_every: Duration,
    /// How long the learner waits for a sidecar that has gone silent.
    #[serde(with = "humantime_serde", default = "seconds::<120>")]
    pub max_delay: Duration,
}

fn seconds<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FleetRole {
    Sidecar,
    /// A sidecar that also brings checkpoints to the model server beside it.
    Courier,
    Learner,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BucketUrl(pub Url);

impl TryFrom<String> for BucketUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_known = |url: &Url| matches!((url.scheme(), url.host()), ("s3", Some(_)) | ("file", None));
        Url::parse(&text)
            .ok()
            .filter(is_known)
            .map(Self)
            .ok_or("a bucket is s3://NAME/PREFIX, or file:///FOLDER")
    }
}
