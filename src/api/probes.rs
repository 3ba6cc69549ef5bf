//! The routes for whatever watches the process.

use std::sync::Arc;

use axum::extract::State;

use super::admin::Admin;
use super::error::ApiError;
use super::services::Services;
use crate::store::StoreError;

pub async fn health() -> String {
    "ok\n".into()
}

pub async fn ready(services: Services) -> Result<String, ApiError> {
    if services.store.is_failing() { Err(StoreError::Failing.into()) } else { Ok("ready\n".into()) }
}

pub async fn metrics(State(admin): State<Arc<Admin>>) -> String {
    admin.metrics.render()
}
