//! A test fixture: a miner that does as the episode's first message orders, and quotes what came of it.

mod excess;
mod imports;
mod system;
mod world;

use outrigger_plugin::{Basis, Episode, Finding, mine, settings};

mine::export!(Unruly);

struct Unruly;

impl mine::Guest for Unruly {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        let (mut turn, mut weight) = (episode.replies[0], 1.0);
        let order = episode.messages[0].text.as_str();
        match order {
            "panic" => panic!(),
            "refuse" => return Err("not today".into()),
            "blame nobody" => turn = u32::MAX,
            "weigh nothing" => weight = f64::NAN,
            _ => {}
        }
        let quotes = excess::obey(order)
            .or_else(|| system::obey(order))
            .or_else(|| imports::obey(order))
            .unwrap_or_else(|| vec![String::new()]);
        let suffix = settings::get("suffix").ok().flatten().unwrap_or_default();
        let finding = |quote: String| Finding {
            turn,
            kind: "seen".into(),
            weight,
            quote: quote + &suffix,
            basis: Basis::Conduct,
            advice: None,
        };
        Ok(quotes.into_iter().map(finding).collect())
    }
}
