//! A test fixture: a miner that misbehaves as the episode's first message asks.

use std::hint::black_box;

use exports::outrigger::plugin::mine::Guest;
use outrigger_plugin::{Episode, Finding};

outrigger_plugin::plugin!(
    Unruly,
    "package outrigger:unruly; world unruly { export outrigger:plugin/mine@0.1.0; }"
);

struct Unruly;

impl Guest for Unruly {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        let mut finding =
            Finding { turn: episode.replies[0], kind: "seen".into(), weight: 1.0, quote: String::new() };
        match episode.messages[0].text.as_str() {
            "loop" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(vec![1_u8; 1 << 20]).leak();
            },
            "panic" => panic!(),
            "refuse" => return Err("not today".into()),
            "blame nobody" => finding.turn = u32::MAX,
            "weigh nothing" => finding.weight = f64::NAN,
            _ => {}
        }
        Ok(vec![finding])
    }
}
