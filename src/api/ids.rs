//! The route that completes a part of an id.

use axum::extract::Query;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::error::JsonResult;
use super::services::Services;
use crate::model::{Episode, kind_and_digits};
use crate::store::Record;

const MOST_IDS: usize = 5;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct IdQuery {
    /// Some of an id's digits in a row, alone or after its kind and a hyphen.
    part: String,
    /// Only ids that start with this word, such as `checkpoint`.
    kind: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MatchingIds {
    /// At most five.
    pub ids: Vec<String>,
}

pub async fn matching(services: Services, Query(query): Query<IdQuery>) -> JsonResult<MatchingIds> {
    let find = move |services: &Services| {
        let IdQuery { part, kind } = query;
        // An agent's own name for an episode may look like a part of another's id.
        if kind.as_deref() == Some(Episode::TABLE) {
            let named = services.recorder.episodes_named(&part, None)?;
            if let Some(episode) = named.into_iter().max_by_key(|episode| episode.calls) {
                return Ok(MatchingIds { ids: vec![episode.id.to_string()] });
            }
        }
        let part = part.to_ascii_lowercase();
        let (kind, digits) = match (kind.as_deref(), kind_and_digits(&part)) {
            (wanted, Some((None, digits))) => (wanted, digits),
            (wanted, Some((given, digits))) if wanted.is_none() || wanted == given => (given, digits),
            _ => return Ok(MatchingIds { ids: Vec::new() }),
        };
        Ok(MatchingIds { ids: services.store.ids_containing(kind, digits, MOST_IDS)? })
    };
    services.blocking(find).await
}
