//! The review pages, which travel inside the binary. They hold no data, and ask the API for all of it.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{Admin, openapi};
use crate::embedded;

const LISTS: [&str; 5] = ["modes", "episodes", "rubrics", "tasks", "promotions"];
/// Nothing from elsewhere, no markup made from a string, and no frame from which a key could be borrowed.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn routes() -> Router<Arc<Admin>> {
    let lists = LISTS.iter().flat_map(|list| [format!("/{list}"), format!("/{list}/{{id}}")]);
    let paths = ["/", "/inbox", "/usage", "/lessons", "/training"].map(String::from).into_iter().chain(lists);
    let assets = Router::new().route("/assets/{name}", get(async |Path(name): Path<String>| file(&name)));
    paths.fold(assets, |router, path| router.route(&path, get(async || file("index.html"))))
}

/// A browser gets a page that says so, and a program the usual error.
pub async fn not_found(method: Method, address: Uri, headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    if method == Method::GET && accepted.contains("text/html") && !address.path().starts_with(openapi::PREFIX)
    {
        (StatusCode::NOT_FOUND, file("index.html")).into_response()
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}

pub fn source(name: &str) -> Option<&'static str> {
    embedded::page(name)
}

fn file(name: &str) -> Response {
    let Some(content) = source(name) else { return StatusCode::NOT_FOUND.into_response() };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, content).into_response()
}
