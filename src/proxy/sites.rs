//! Keeps web pages of other sites from calling the model through a visitor's browser.

use std::net::IpAddr;

use http::header::{HOST, HeaderName, ORIGIN};
use http::uri::Authority;
use url::Url;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
/// No public DNS answers for these, so no other site can point one at this machine.
const PRIVATE_SUFFIXES: [&str; 5] = [".localhost", ".local", ".internal", ".svc", ".home.arpa"];

pub struct Sites {
    pub allowed: Vec<Url>,
    /// On any other address, the proxy is meant to be reached by names that it cannot know.
    pub is_on_loopback: bool,
}

impl Sites {
    /// Why the request is refused, if it is.
    pub fn refusal<B>(&self, request: &http::Request<B>) -> Option<String> {
        let header =
            |name: &HeaderName| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        let fix = "if it is yours, add it to `allowed_origins` in the config";
        match header(&ORIGIN) {
            Some(origin) if !self.allows_origin(origin) => {
                return Some(format!("a page at {origin:?} may not call it; {fix}"));
            }
            None if matches!(header(&FETCH_SITE), Some("cross-site" | "same-site")) => {
                return Some("a page of another site may not load it".into());
            }
            _ => {}
        }
        let host = header(&HOST).and_then(|host| host.parse::<Authority>().ok());
        let host = host.as_ref().or(request.uri().authority())?.host();
        (self.is_on_loopback && !self.allows_host(host))
            .then(|| format!("it was called by the name {host:?}; {fix}, as \"https://{host}\""))
    }

    /// A desktop app or a browser's extension has a scheme of its own, which no site can take.
    fn allows_origin(&self, origin: &str) -> bool {
        let Ok(origin) = Url::parse(origin) else { return false };
        let host = origin.host_str().unwrap_or_default();
        !matches!(origin.scheme(), "http" | "https")
            || host == "localhost"
            || host.ends_with(".localhost")
            || address(host).is_some_and(|address| address.is_loopback())
            || self.allowed.iter().any(|allowed| allowed.origin() == origin.origin())
    }

    fn allows_host(&self, host: &str) -> bool {
        if address(host).is_some() || !host.contains('.') {
            return true;
        }
        let host = host.to_ascii_lowercase();
        PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
            || self.allowed.iter().any(|allowed| allowed.host_str() == Some(&host))
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_and_ones_own_pages_pass_and_other_sites_do_not() {
        let sites = Sites { allowed: vec!["https://app.example".parse().unwrap()], is_on_loopback: true };
        for (name, value, passes) in [
            ("host", "127.0.0.1:7410", true),
            ("host", "[::1]:7410", true),
            ("host", "outrigger:7410", true),
            ("host", "host.docker.internal:7410", true),
            ("host", "App.Example", true),
            ("host", "rebound.example:7410", false),
            ("origin", "http://localhost:3000", true),
            ("origin", "vscode-webview://abc", true),
            ("origin", "https://app.example", true),
            ("origin", "https://app.example:8", false),
            ("origin", "http://localhost.page.example", false),
            ("origin", "http://192.0.2.1", false),
            ("origin", "null", false),
            ("sec-fetch-site", "none", true),
            ("sec-fetch-site", "cross-site", false),
        ] {
            let request = http::Request::builder().header(name, value).body(()).unwrap();
            assert_eq!(sites.refusal(&request).is_none(), passes, "{name}: {value}");
        }
    }
}
