//! Objects that are created once, read, listed and removed. This is the only file that names object_store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use crate::config::BucketUrl;

/// Every key is under it, so that a later layout can stand beside this one.
const LAYOUT: &str = "v1";
/// A request's time goes by its size, so that a dead connection holds up no rollback.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_A_SECOND: u64 = 256 << 10;
/// In the place of the library's own, which is too short for an adapter.
const TRANSFER_LIMIT: &str = "3h";

#[derive(Clone)]
pub struct Bucket(Arc<dyn ObjectStore>);

impl Bucket {
    /// It makes no request.
    pub fn open(BucketUrl(url): &BucketUrl) -> anyhow::Result<Self> {
        let prefix = Path::from_url_path(format!("{}/{LAYOUT}", url.path().trim_end_matches('/')))?;
        let Some(name) = url.host_str() else {
            return Ok(Self(Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix))));
        };
        let s3 = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), TRANSFER_LIMIT)
            // Each caller tries again at its own pace.
            .with_retry(RetryConfig { max_retries: 1, ..RetryConfig::default() })
            .build();
        Ok(Self(Arc::new(PrefixStore::new(
            s3.context("cannot use fleet.bucket; check the AWS_ variables")?,
            prefix,
        ))))
    }

    /// False if the key is taken.
    pub(super) async fn create(&self, key: &str, content: impl Into<Bytes>) -> anyhow::Result<bool> {
        let key = key.into();
        let content = content.into();
        let bytes = content.len() as u64;
        let putting = self.0.put_opts(&key, content.into(), PutMode::Create.into());
        let creating = async {
            match putting.await {
                Err(Error::AlreadyExists { .. }) => Ok(false),
                put => put.map(|_| true),
            }
        };
        soon(bytes, creating).await
    }

    pub(super) async fn read(&self, key: &str) -> anyhow::Result<Bytes> {
        let object = soon(0, self.0.get(&key.into())).await?;
        soon(object.meta.size, object.bytes()).await
    }

    /// The keys under a folder, in order.
    pub(super) async fn list(&self, folder: &str) -> anyhow::Result<Vec<String>> {
        let mut objects = self.0.list(Some(&folder.into()));
        let mut keys = Vec::new();
        while let Some(object) = soon(0, objects.try_next()).await? {
            keys.push(object.location.to_string());
        }
        keys.sort();
        Ok(keys)
    }

    pub(super) async fn remove(&self, key: &str) -> anyhow::Result<()> {
        let removing = async {
            match self.0.delete(&key.into()).await {
                Err(Error::NotFound { .. }) => Ok(()),
                removed => removed,
            }
        };
        soon(0, removing).await
    }
}

async fn soon<T>(bytes: u64, request: impl Future<Output = Result<T, Error>>) -> anyhow::Result<T> {
    let patience = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND);
    tokio::time::timeout(patience, request).await.context("the bucket does not answer")?.map_err(plain)
}

/// Its text has its causes already.
fn plain(error: Error) -> anyhow::Error {
    anyhow::anyhow!("{error}; check fleet.bucket and the AWS_ variables")
}
