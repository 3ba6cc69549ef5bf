//! Who is calling, and whether they may.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};

use super::error::ApiError;
use crate::config::{Config, Role};
use crate::model::sha256;
use crate::store::DataFolder;

#[derive(Clone)]
pub struct Caller {
    /// Its token's. None for whoever can read the data folder.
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
}

impl Access {
    pub fn of_sidecar(config: &Config, folder: &DataFolder) -> anyhow::Result<Self> {
        config.check_exposure()?;
        let (access, mut faults) = Self::new(config, folder);
        faults.pop().map_or(Ok(access), Err)
    }

    /// A command may run in a shell that lacks the sidecar's secrets.
    pub fn of_command(config: &Config, folder: &DataFolder) -> Self {
        Self::new(config, folder).0
    }

    fn new(config: &Config, folder: &DataFolder) -> (Self, Vec<anyhow::Error>) {
        // A sidecar must forward even if its folder cannot be written. `owner.json` then has the token.
        let new_token = uuid::Uuid::new_v4().simple().to_string();
        let owners_token = folder.keep_token(&new_token).unwrap_or(new_token);
        let mut callers = BTreeMap::from([(sha256(owners_token.as_bytes()), Caller::owner())]);
        let enrol = |(name, token): (&String, &crate::config::Token)| {
            let secret = token.secret().with_context(|| format!("tokens.{name} has no secret"))?;
            let caller = Caller { name: Some(name.clone()), roles: token.roles.clone() };
            match callers.insert(sha256(secret.as_bytes()), caller).and_then(|other| other.name) {
                Some(other) => bail!("tokens.{name} has the secret of tokens.{other}; give each its own"),
                None => Ok(()),
            }
        };
        let faults = config.tokens.iter().map(enrol).filter_map(Result::err).collect();
        (Self { owners_token, callers }, faults)
    }

    fn identify(&self, headers: &HeaderMap) -> Option<Caller> {
        let given = headers.get(AUTHORIZATION)?;
        let (_, secret) =
            given.to_str().ok()?.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))?;
        self.callers.get(&sha256(secret.trim().as_bytes())).cloned()
    }

    /// Lets in an admin, and whoever has one of the `roles`.
    pub(super) fn admit(&self, headers: &HeaderMap, roles: &[Role]) -> Result<Caller, ApiError> {
        let unknown = "send `Authorization: Bearer SECRET`, with the data folder's `token` or one of the config's [tokens]";
        let caller = self.identify(headers);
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
        Ok(caller)
    }
}
