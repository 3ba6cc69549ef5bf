//! The state that every route shares.

use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;

use super::access::Access;
use super::error::ApiError;
use super::services::Services;
use crate::config::Role;
use crate::telemetry::Metrics;

pub struct Admin {
    pub metrics: Arc<Metrics>,
    pub access: Access,
    /// Empty until the store opens. The probes answer before that.
    pub services: OnceLock<Services>,
}

impl FromRequestParts<Arc<Admin>> for Services {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        admin.services.get().cloned().ok_or_else(ApiError::store_closed)
    }
}

/// Tells the handler who is calling, or refuses the request.
pub async fn guard(
    State((admin, roles)): State<(Arc<Admin>, &'static [Role])>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let caller = admin.access.admit(request.headers(), roles)?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
