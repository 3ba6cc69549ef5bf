use serde_json::{Value, json};

use super::*;
use crate::identifiers::{Renaming, is_identifier};

#[test]
fn sums_dates_and_words_are_not_identifiers() {
    let is = |name: &str, value: &str| {
        is_identifier("book_room", &Fact { name: name.into(), value: value.into() })
    };
    assert!(is("room", "4021") && is("guestId", "ada_l") && is("voucher", "SUN2291"));
    assert!(!is("price", "4021") && !is("ref", "2031-05-04") && !is("view", "SEA") && !is("id", "12"));
}

#[test]
fn only_whole_identifiers_are_replaced() {
    let renaming = Renaming::of("4021", "7733");
    let text = r"4021, #4021. 14021 40210 0.4021 4021.5 \n4021 号4021号";
    assert_eq!(renaming.apply(text), r"7733, #7733. 14021 40210 0.4021 4021.5 \n7733 号7733号");
    assert_eq!(Renaming::of("K4X", "B2Z").apply("k4x"), "B2Z");
}

#[test]
fn fresh_names_keep_their_shape_and_stay_apart_and_json_stays_whole() {
    let shape = |text: &str| -> Vec<_> {
        text.chars().map(|it| (it.is_ascii_digit(), it.is_uppercase(), it.is_lowercase())).collect()
    };
    for seed in 0..300 {
        let mut chance = fastrand::Rng::with_seed(seed);
        let number = chance.u32(100..100_000);
        let code: String = (0..chance.usize(2..40)).map(|_| chance.alphanumeric()).collect();
        let old =
            [format!("{number}"), format!("{}", number + 1), format!("gift_{number}7"), format!("Z9{code}")];
        let record = |ids: &[String]| json!({"a": ids[0].parse::<u32>().unwrap(), "b": ids[1..].join("\n")});
        let (text, mut renaming) = (record(&old).to_string(), Renaming::default());
        let new = old.clone().map(|old| renaming.add(&old, &text.to_lowercase()).unwrap().to_owned());
        for (old, new) in old.iter().zip(&new) {
            assert!(shape(old) == shape(new) && !text.contains(new), "{old} and {new}");
        }
        assert!(new[0] != new[1] && new[2].starts_with("gift_"), "{new:?}");
        assert_eq!(serde_json::from_str::<Value>(&renaming.apply(&text)).unwrap(), record(&new));
    }
}
