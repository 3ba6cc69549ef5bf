//! What holds for any episode, tried on seeded random ones and on hostile ones.

use std::time::Instant;

use outrigger_plugin::testing::message;
use outrigger_plugin::{Message, Role};

use super::*;
use crate::findings::MOST_OF_A_KIND;
use crate::kind;

const WORDS: [&str; 24] = [
    "no",
    "wrong",
    "thanks",
    "still",
    "not",
    "I've sent",
    "has been",
    "tests pass",
    "I can't help",
    "Error:",
    "1 failed",
    "exit code",
    "TK4821",
    "客厅的灯",
    "İß",
    "’",
    "?",
    ".",
    "\n",
    "\0",
    "😀",
    "{",
    "\"",
    "ＴＫ",
];
const TOOLS: [&str; 7] = ["get_room", "add_lamp", "remove_lamp", "update", "bash", "undo", "灯"];
const KEYS: [&str; 7] = ["id", "é_id", "command", "old", "new", "path", ""];
const SCHEMA: &str =
    r##"{"required": ["id"], "properties": {"id": {"type": "string"}, "old": {"$ref": "#"}}}"##;

/// Xorshift.
struct Chance(u64);

impl Chance {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn text(&mut self) -> String {
        let most = if self.below(40) == 0 { 1500 } else { 5 };
        (0..self.below(most)).flat_map(|_| [self.pick(&WORDS), self.pick(&[" ", " ", ""])]).collect()
    }

    fn message(&mut self) -> Message {
        let line = match self.pick(&["user", "say", "example", "call", "call", "tool", "tool"]) {
            "call" if self.below(8) > 0 => {
                let arguments =
                    serde_json::json!({self.pick(&KEYS): self.pick(&WORDS), self.pick(&KEYS): self.text()});
                format!("call: {} {arguments}", self.pick(&TOOLS))
            }
            speaker => format!("{speaker}: {}", self.text()),
        };
        Message { is_cut: self.below(20) == 0, is_error: self.below(20) == 0, ..message(&line) }
    }
}

fn random_episodes() -> impl Iterator<Item = Episode> {
    (1..=1000_u64).map(|seed| {
        let mut chance = Chance(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let messages: Vec<_> = (0..chance.below(30)).map(|_| chance.message()).collect();
        let replies =
            (0..).zip(&messages).filter(|(_, it)| it.role == Role::Assistant && chance.below(8) > 0);
        let replies = replies.map(|(turn, _)| turn).collect();
        let tools: Vec<_> = TOOLS[..chance.below(TOOLS.len())].iter().map(|name| (*name, SCHEMA)).collect();
        Episode { id: format!("seed {seed}"), messages, replies, ..with_tools(&tools, &[]) }
    })
}

#[test]
fn every_finding_is_one_that_the_host_takes() {
    for episode in random_episodes() {
        let found = findings(&episode);
        assert!(found.is_sorted_by_key(|finding| finding.turn), "{}", episode.id);
        for finding in &found {
            let kind = kind::ALL.iter().find(|kind| kind.name == finding.kind).expect("a listed kind");
            let share = finding.weight / kind.weight;
            assert!(episode.replies.contains(&finding.turn), "{}: {finding:?}", episode.id);
            assert!(share > 0.0 && share <= 1.0, "{}: {finding:?}", episode.id);
            assert!((1..=1000).contains(&finding.quote.chars().count()), "{}: {finding:?}", episode.id);
            assert!(found.iter().filter(|it| it.kind == finding.kind).count() <= MOST_OF_A_KIND);
        }
    }
}

#[test]
fn free_of_fails_just_the_kinds_that_are_mined() {
    for episode in random_episodes().take(60) {
        let found = findings(&episode);
        for kind in kind::ALL {
            let is_failed = crate::free_of(&episode, kind.name).value == Some(0.0);
            assert_eq!(
                is_failed,
                found.iter().any(|it| it.kind == kind.name),
                "{}: {}",
                episode.id,
                kind.name
            );
        }
    }
}

#[test]
fn time_is_linear_even_for_hostile_episodes() {
    const GROWTH: usize = 16;
    let each =
        |size: usize, lines: &dyn Fn(usize) -> Vec<String>| (0..size).flat_map(lines).collect::<Vec<_>>();
    let shapes = |size: usize| {
        let called = |call: String, result: &str| vec![format!("call: {call}"), format!("tool: {result}")];
        let ids: Vec<_> = (0..size).map(|n| format!("TK{n:06}")).collect();
        [
            each(size, &|n| called(format!(r#"update {{"id": "TK{n:06}"}}"#), "Error: no")),
            each(size, &|n| {
                called(format!(r#"remove_lamp {{"id": "TK{n:06}"}}"#), &format!("TK{:06}", n + 1))
            }),
            each(size, &|_| called("get_room {}".into(), "same")),
            each(size, &|_| vec!["user: No, wrong, still not it".into(), "say: I've sent it.".into()]),
            each(size, &|_| vec!["say: It has been sent.".into()]),
            vec![
                format!("user: {}", ids.join(" ")),
                format!("call: update {}", serde_json::json!({"ids": ids})),
            ],
            called(format!("{} {{}}", "un_".repeat(size * 8)), &"[".repeat(size * 64)),
        ]
    };
    // The best of a few tries, since other work may share the core.
    let seconds = |lines: &[String]| {
        let episode =
            with_tools(&[("update", SCHEMA)], &lines.iter().map(String::as_str).collect::<Vec<_>>());
        let once = |_| {
            let started = Instant::now();
            std::hint::black_box(findings(&episode));
            started.elapsed().as_secs_f64()
        };
        (0..3).map(once).fold(f64::MAX, f64::min)
    };
    for (shape, (small, large)) in shapes(500).iter().zip(shapes(500 * GROWTH)).enumerate() {
        let (small, large) = (seconds(small), seconds(&large));
        assert!(large < 0.05 + 6.0 * GROWTH as f64 * small, "shape {shape}: {small} s, then {large} s");
    }
}
