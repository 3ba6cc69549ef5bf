//! A real component that does as an episode's first message orders, and quotes what came of it.

use serde_json::{Value, json};

use super::Site;

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/plugins/fixtures/built/unruly.wasm");

/// A site with the plugin added, and an episode for each order, named after it.
pub fn site(config: &str, orders: &[&str]) -> Site {
    let site = Site::new(config);
    site.run(&["plugin", "add", PATH]);
    give(&site, orders);
    site
}

pub fn give(site: &Site, orders: &[&str]) {
    let episode = |order: &&str| {
        let messages = [("user", *order), ("assistant", "Done."), ("user", "That is wrong")];
        json!({"id": order, "messages": messages.map(|(role, content)| json!({"role": role, "content": content}))})
    };
    site.import(&orders.iter().map(episode).collect::<Vec<_>>());
}

pub fn quotes(site: &Site, order: &str) -> Vec<String> {
    let is_its = |finding: &&Value| finding["plugin"]["name"] == "unruly";
    let findings = site.episode(order)["findings"].take();
    findings
        .as_array()
        .unwrap()
        .iter()
        .filter(is_its)
        .map(|it| it["quote"].as_str().unwrap().into())
        .collect()
}

/// Mines one more order.
pub fn obey(site: &Site, order: &str) -> Vec<String> {
    give(site, &[order]);
    site.run_jobs(&["mine"]);
    quotes(site, order)
}
