//! The learner's part.

use std::sync::Arc;

use super::bucket::Bucket;
use super::chore::{Chore, POLL_EVERY};
use super::node::Node;
use super::{deferred, ingest, publish};
use crate::config::Fleet;
use crate::model::FleetReport;
use crate::record::Recorder;
use crate::sync::lock;

/// Runs for ever.
pub async fn learn(bucket: &Bucket, settings: &Fleet, node: &Arc<Node>, recorder: &Arc<Recorder>) {
    *lock(&node.fleet) = Some(FleetReport::default());
    let mut claiming = Chore::new("claim the bucket", Some(node));
    while !claiming.succeeded(publish::claim(bucket, &node.store).await) {
        tokio::time::sleep(POLL_EVERY).await;
    }
    tokio::join!(
        ingest::keep_ingesting(bucket, settings, node, recorder),
        deferred::keep_running(node, recorder),
        publish::keep_manifest(bucket, node),
        publish::keep_files(bucket, node),
    );
}
