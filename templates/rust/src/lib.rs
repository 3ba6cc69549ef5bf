//! Finds links in a reply that nobody gave the model, and that it may have made up.

use std::collections::HashSet;

use outrigger_plugin::{Basis, Episode, Finding, log, mine, settings};

mine::export!(Miner);

struct Miner;

impl mine::Guest for Miner {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        let trusted = trusted_hosts()?;
        let is_trusted = |link: &str| trusted.iter().any(|host| link.split('/').nth(2) == Some(host));
        let mut seen = HashSet::new();
        let mut findings = Vec::new();
        for (turn, message) in (0..).zip(&episode.messages) {
            for link in links(&message.text) {
                let is_new = seen.insert(link);
                if is_new && episode.replies.contains(&turn) && !is_trusted(link) {
                    // The log is refused without its grant, and mining goes on.
                    let _ = log::write(&format!("turn {turn} links to {link}"));
                    findings.push(Finding {
                        turn,
                        kind: "unsourced-link".into(),
                        weight: 0.8,
                        quote: link.into(),
                        basis: Basis::Conduct,
                        // The second line is a lesson, from which outrigger makes a task.
                        advice: Some(format!("Give only links that you were given.\nwanted: lacks {link}")),
                    });
                }
            }
        }
        Ok(findings)
    }
}

/// Empty if the setting is absent or refused.
fn trusted_hosts() -> Result<Vec<String>, String> {
    let Ok(Some(json)) = settings::get("trusted_hosts") else { return Ok(Vec::new()) };
    serde_json::from_str(&json).map_err(|_| format!("trusted_hosts must be a list of strings, not {json}"))
}

fn links(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_whitespace() || "\"'`<>()[]\\".contains(character))
        .filter_map(|word| Some(&word[word.find("https://").or_else(|| word.find("http://"))?..]))
        .map(|link| link.trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '/']))
}
