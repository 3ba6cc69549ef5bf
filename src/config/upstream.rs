//! The model server's address.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Upstream(String);

impl Upstream {
    /// The URL of a path and query. A base that ends in `/v1` does not get it twice.
    pub fn url(&self, path_and_query: &str) -> String {
        let versioned = path_and_query
            .strip_prefix("/v1")
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
        let base = self.0.strip_suffix("/v1").filter(|_| versioned).unwrap_or(&self.0);
        format!("{base}{path_and_query}")
    }

    /// The URL of a route, as OpenAI's SDK would form it. A bare host gets `/v1`.
    pub fn as_openai_base(&self, route: &str) -> String {
        let version = if self.0.matches('/').count() > 2 { "" } else { "/v1" };
        format!("{}{version}/{route}", self.0)
    }

    /// The URL of a route that is not under `/v1`.
    pub fn beside_version(&self, route: &str) -> String {
        format!("{}/{route}", self.0.strip_suffix("/v1").unwrap_or(&self.0))
    }

    /// The same, at one of its host's addresses.
    pub fn at(&self, address: std::net::IpAddr) -> Self {
        let mut url = Url::parse(&self.0).expect("it was parsed before");
        url.set_ip_host(address).expect("an HTTP URL has a host");
        Self(url.as_str().trim_end_matches('/').into())
    }

    pub fn host_and_port(&self) -> (String, u16) {
        let url = Url::parse(&self.0).expect("it was parsed before");
        (url.host_str().unwrap_or_default().into(), url.port_or_known_default().unwrap_or_default())
    }
}

impl std::fmt::Display for Upstream {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Upstream {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or("the upstream must be a URL such as http://127.0.0.1:8000 or https://api.openai.com")?;
        if url.query().is_some()
            || url.fragment().is_some()
            || !url.username().is_empty()
            || url.password().is_some()
        {
            return Err(
                "the upstream URL takes no query, fragment or credentials; the agent's own pass through",
            );
        }
        Ok(Self(url.as_str().trim_end_matches('/').into()))
    }
}

impl TryFrom<String> for Upstream {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::Upstream;

    #[test]
    fn the_version_is_never_doubled() {
        for (base, path, expected) in [
            ("http://h:1", "/v1/models?a=b", "http://h:1/v1/models?a=b"),
            ("http://h:1/v1/", "/v1/models", "http://h:1/v1/models"),
            ("http://h:1/api/v1", "/models", "http://h:1/api/v1/models"),
            ("http://h:1/v1", "/v1beta/models", "http://h:1/v1/v1beta/models"),
        ] {
            assert_eq!(base.parse::<Upstream>().unwrap().url(path), expected);
        }
    }
}
