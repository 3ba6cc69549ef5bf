//! The OpenAPI documents: one of the whole API, and one of the environment alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{
    Components, Content, HttpMethod, InfoBuilder, LicenseBuilder, Object, OpenApi, Paths, RefOr,
    ResponseBuilder, Schema, Server,
};
use utoipa::{PartialSchema, ToSchema};

use super::error::{ApiError, ErrorBody};
use super::operation::{ERROR_RESPONSE, JSON, Operation, Output};
use super::route::Description;
use crate::config::Role;
use crate::model::{Prohibition, ToolOrder};

pub const PREFIX: &str = "/api/v1";
const DEFAULT_ADDRESS: &str = "http://127.0.0.1:7411";
const SECURITY_SCHEME: &str = "token";

/// A route that is being served.
pub struct Served {
    pub description: Description,
    /// Who may use it, besides an admin. None for a probe, which needs no token and has no prefix.
    pub roles: Option<&'static [Role]>,
}

pub struct Document(OpenApi);

impl IntoResponse for Document {
    fn into_response(self) -> Response {
        Json(self.0).into_response()
    }
}

impl Output for Document {
    fn describe(operation: &mut Operation) {
        operation.gives(JSON, Some(Object::new().into()));
    }
}

pub async fn of_api(Extension(routes): Extension<Arc<[Served]>>) -> Result<Document, ApiError> {
    let about = "A list comes a page at a time: pass its `next` as `after` until that is null. \
                 A fleet's sidecar serves only the probes, `/feedback`, `/forget` and `/progress`.";
    Ok(document("outrigger's admin API", about, routes.iter())?)
}

pub async fn of_environment(Extension(routes): Extension<Arc<[Served]>>) -> Result<Document, ApiError> {
    let about = "A rollout is reset, then step until it is done, then score. Every request is safe to repeat. \
                 A body may have up to 2 MB.";
    let plays = |route: &&Served| {
        route.description.path.starts_with("/env/") && route.description.method == HttpMethod::Post
    };
    Ok(document("outrigger's environment", about, routes.iter().filter(plays))?)
}

fn document<'a>(
    title: &str,
    about: &str,
    routes: impl Iterator<Item = &'a Served>,
) -> anyhow::Result<Document> {
    let mut paths = Paths::new();
    let mut schemas = BTreeMap::new();
    for route in routes {
        let Served { description, roles } = route;
        let mut operation = description.operation();
        describe_access(&mut operation, *roles);
        paths.add_path_operation(description.path, vec![description.method.clone()], operation.spec);
        for (name, schema) in operation.schemas {
            let first = schemas.entry(name.clone()).or_insert_with(|| schema.clone());
            ensure!(*first == schema, "two types of the API are named {name}");
        }
    }
    let license = LicenseBuilder::new().name("MIT").identifier(Some("MIT")).build();
    let info = InfoBuilder::new().title(title).version("1").description(Some(about)).license(Some(license));
    let mut document = OpenApi::new(info.build(), paths);
    document.servers = Some(vec![Server::new(format!("{DEFAULT_ADDRESS}{PREFIX}"))]);
    document.components = Some(components(schemas));
    Ok(Document(document))
}

fn describe_access(operation: &mut Operation, roles: Option<&[Role]>) {
    let Some(roles) = roles else {
        operation.spec.servers = Some(vec![Server::new(DEFAULT_ADDRESS)]);
        operation.spec.security = Some(Vec::new());
        return;
    };
    let requirement = |role: &Role| SecurityRequirement::new(SECURITY_SCHEME, [role.to_string()]);
    operation.spec.security = Some(roles.iter().chain([&Role::Admin]).map(requirement).collect());
    operation.fails(StatusCode::UNAUTHORIZED, "The token is missing or wrong.");
    operation.fails(StatusCode::FORBIDDEN, "The token has none of the roles that may do this.");
}

fn components(mut schemas: BTreeMap<String, RefOr<Schema>>) -> Components {
    // In a criterion these have `rule` beside their own fields, which `deny_unknown_fields` would forbid here.
    for name in [Prohibition::name(), ToolOrder::name()] {
        if let Some(RefOr::T(Schema::Object(fields))) = schemas.get_mut(&*name) {
            fields.additional_properties = None;
        }
    }
    let error = ResponseBuilder::new()
        .description("It failed.")
        .content(JSON, Content::new(Some(ErrorBody::schema())));
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "The data folder's `token`, or the secret of a token in the config that has the role named.",
    ));
    let mut components = Components::new();
    components.schemas = schemas;
    components.responses.insert(ERROR_RESPONSE.into(), error.build().into());
    components.add_security_scheme(SECURITY_SCHEME, SecurityScheme::Http(bearer.build()));
    components
}
