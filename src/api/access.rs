//! Who may use the API: programs and our own pages on this machine, and whoever has the token.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::{Admin, ApiError};
use crate::model::digest_bytes;

pub async fn guard(
    State(admin): State<Arc<Admin>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if is_allowed(peer.ip(), request.headers(), admin.token.get().ok_or_else(ApiError::store_closed)?) {
        return Ok(next.run(request).await);
    }
    Err(ApiError::new(
        StatusCode::UNAUTHORIZED,
        "send `Authorization: Bearer TOKEN`, with the content of the file `token` in the data folder",
    ))
}

fn is_allowed(peer: IpAddr, headers: &HeaderMap, token: &str) -> bool {
    if let Some(given) = headers.get(AUTHORIZATION) {
        // Comparing digests takes a time that says nothing about the token.
        return digest_bytes(given.as_bytes()) == digest_bytes(format!("Bearer {token}").as_bytes());
    }
    // A web page can make a browser call loopback, but only with its own origin or under its own host name.
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local =
        |name: &str| name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let is_own_page =
        |host: &Authority| headers.get(ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"));
    peer.to_canonical().is_loopback() && host.is_some_and(|host| is_local(host.host()) && is_own_page(&host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_programs_go_without_the_token() {
        for (peer, header, expected) in [
            ("127.0.0.1", ("host", "127.0.0.1:7"), true),
            ("::1", ("host", "[::1]:7"), true),
            ("127.0.0.1", ("host", "rebound.example:7"), false),
            ("127.0.0.1", ("origin", "https://page.example"), false),
            ("127.0.0.1", ("origin", "http://localhost:8"), false),
            ("127.0.0.1", ("origin", "null"), false),
            ("127.0.0.1", ("origin", "http://localhost"), true),
            ("192.0.2.1", ("host", "localhost"), false),
            ("192.0.2.1", ("authorization", "Bearer guess"), false),
            ("192.0.2.1", ("authorization", "Bearer secret"), true),
        ] {
            let mut headers = HeaderMap::from_iter([(HOST, "localhost".parse().unwrap())]);
            headers.insert(header.0, header.1.parse().unwrap());
            assert_eq!(is_allowed(peer.parse().unwrap(), &headers, "secret"), expected, "{peer} {header:?}");
        }
    }
}
