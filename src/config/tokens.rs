//! Who may use the admin API.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::Config;

const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Feedback,
    Trainer,
    Approver,
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub roles: BTreeSet<Role>,
    pub(super) file: Option<PathBuf>,
    env: Option<String>,
}

impl Token {
    pub fn secret(&self) -> anyhow::Result<String> {
        match (&self.file, &self.env) {
            (Some(file), _) => {
                let text = std::fs::read_to_string(file)
                    .with_context(|| format!("cannot read {}", file.display()))?;
                checked(&text, &file.display().to_string())
            }
            (_, variable) => secret_in(variable.as_deref().unwrap_or_default()),
        }
    }
}

pub fn secret_in(variable: &str) -> anyhow::Result<String> {
    checked(&std::env::var(variable).ok().with_context(|| format!("set the variable {variable}"))?, variable)
}

fn checked(text: &str, place: &str) -> anyhow::Result<String> {
    let secret = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        secret.len() >= SHORTEST_SECRET && secret.bytes().all(|byte| byte.is_ascii_graphic()),
        "{place} must hold {SHORTEST_SECRET} or more ASCII characters with no space, as `openssl rand -hex 16` prints"
    );
    Ok(secret.into())
}

impl Config {
    pub(super) fn check_tokens(&self) -> Result<(), String> {
        for (name, token) in &self.tokens {
            if token.file.is_some() == token.env.is_some() {
                return Err(format!("tokens.{name} needs either `file` or `env`, for where its secret is"));
            }
            if token.roles.is_empty() {
                return Err(format!("tokens.{name} has no role; give it one, as in roles = [\"read\"]"));
            }
        }
        Ok(())
    }

    /// A port that other machines reach, even through a reverse proxy, must ask for a token.
    pub fn check_exposure(&self) -> anyhow::Result<()> {
        let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
        let is_local =
            |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback);
        let listens = self.admin_listen.filter(|it| !is_loopback(it.ip())).map(|it| it.to_string());
        let is_linked = self.review.url.as_ref().filter(|url| !url.host_str().is_some_and(is_local));
        match listens.or(is_linked.map(ToString::to_string)).filter(|_| self.tokens.is_empty()) {
            Some(address) => anyhow::bail!(
                "other machines could reach the admin API at {address}, so it needs a token; \
                 add [tokens.NAME] with its `roles`, and a `file` or `env` for its secret"
            ),
            None => Ok(()),
        }
    }
}
