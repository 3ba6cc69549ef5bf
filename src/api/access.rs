//! Who is calling, and whether they may.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, bail};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::{Admin, ApiError};
use crate::config::{Config, Role};
use crate::model::sha256;

const SIGNS_OF_A_PROXY: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

#[derive(Clone)]
pub struct Caller {
    /// Its token's. None for whoever can read the data folder, or needs no token.
    pub name: Option<String>,
    roles: BTreeSet<Role>,
}

impl Caller {
    fn owner() -> Self {
        Self { name: None, roles: [Role::Admin].into() }
    }
}

pub struct Access {
    /// For the commands that find it in the data folder.
    pub owners_token: String,
    /// By the digest of a secret, so that the time of a look-up says nothing about one.
    callers: BTreeMap<String, Caller>,
    needs_token: bool,
}

impl Access {
    pub fn of_sidecar(config: &Config) -> anyhow::Result<Self> {
        config.check_exposure()?;
        let (access, mut faults) = Self::new(config);
        faults.pop().map_or(Ok(access), Err)
    }

    /// A command may run in a shell that lacks the sidecar's secrets.
    pub fn of_command(config: &Config) -> Self {
        Self::new(config).0
    }

    fn new(config: &Config) -> (Self, Vec<anyhow::Error>) {
        let owners_token = uuid::Uuid::new_v4().simple().to_string();
        let mut callers = BTreeMap::from([(sha256(owners_token.as_bytes()), Caller::owner())]);
        let admit = |(name, token): (&String, &crate::config::Token)| {
            let secret = token.secret().with_context(|| format!("tokens.{name} has no secret"))?;
            let caller = Caller { name: Some(name.clone()), roles: token.roles.clone() };
            match callers.insert(sha256(secret.as_bytes()), caller).and_then(|other| other.name) {
                Some(other) => bail!("tokens.{name} has the secret of tokens.{other}; give each its own"),
                None => Ok(()),
            }
        };
        let faults = config.tokens.iter().map(admit).filter_map(Result::err).collect();
        (Self { owners_token, callers, needs_token: !config.tokens.is_empty() }, faults)
    }

    fn identify(&self, peer: IpAddr, headers: &HeaderMap) -> Option<Caller> {
        let Some(given) = headers.get(AUTHORIZATION) else {
            return (!self.needs_token && is_local(peer, headers)).then(Caller::owner);
        };
        let (_, secret) =
            given.to_str().ok()?.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))?;
        self.callers.get(&sha256(secret.trim().as_bytes())).cloned()
    }
}

/// Lets in an admin, and whoever has one of the `roles`.
pub async fn guard(
    State((admin, roles)): State<(Arc<Admin>, &'static [Role])>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let unknown = "send `Authorization: Bearer SECRET`, with the secret of one of the config's [tokens]";
    let caller = admin.access.identify(peer.ip(), request.headers());
    let caller = caller.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, unknown))?;
    let enough = Vec::from_iter(roles.iter().chain([&Role::Admin]));
    if !enough.iter().any(|role| caller.roles.contains(role)) {
        let roles = Vec::from_iter(enough.iter().map(|role| format!("`{role}`"))).join(" or ");
        let name = caller.name.unwrap_or_default();
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("this needs the role {roles}, which tokens.{name} lacks"),
        ));
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// Whether it comes from a program on this machine, or from our own pages there.
///
/// Another site can make a browser call loopback, but the browser then names that site, or its host name.
fn is_local(peer: IpAddr, headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_ours = |host: Authority| {
        (host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
            && headers.get(ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
    };
    peer.to_canonical().is_loopback()
        && host.is_some_and(is_ours)
        && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none")
        && !SIGNS_OF_A_PROXY.iter().any(|name| headers.contains_key(*name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_programs_and_our_own_pages_are_local() {
        for (peer, header, expected) in [
            ("127.0.0.1", ("host", "127.0.0.1:7"), true),
            ("::1", ("host", "[::1]:7"), true),
            ("127.0.0.1", ("origin", "http://localhost"), true),
            ("127.0.0.1", ("sec-fetch-site", "same-origin"), true),
            ("127.0.0.1", ("host", "rebound.example:7"), false),
            ("127.0.0.1", ("origin", "https://page.example"), false),
            ("127.0.0.1", ("origin", "http://localhost:8"), false),
            ("127.0.0.1", ("origin", "null"), false),
            ("127.0.0.1", ("sec-fetch-site", "cross-site"), false),
            ("127.0.0.1", ("sec-fetch-site", "same-site"), false),
            ("127.0.0.1", ("x-forwarded-for", "192.0.2.1"), false),
            ("192.0.2.1", ("host", "localhost"), false),
        ] {
            let mut headers = HeaderMap::from_iter([(HOST, "localhost".parse().unwrap())]);
            headers.insert(header.0, header.1.parse().unwrap());
            assert_eq!(is_local(peer.parse().unwrap(), &headers), expected, "{peer} {header:?}");
        }
    }
}
