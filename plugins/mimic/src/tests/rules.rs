use serde_json::{Value, json};

use crate::rule::{induce, quoting, scene};

fn random_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    let mut word = || ["", "a", "a/b", "~0", "é", "7", "a b", "x_7"][random.usize(..8)].to_string();
    let (name, text) = (word(), word() + &word());
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!([i64::MIN, -1, 0, 7, i64::MAX][random.usize(..5)]),
        1 => json!([0.1, 1e308, -2.5][random.usize(..3)]),
        2 => text.into(),
        3 => Value::Null,
        4 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => json!({name: random_value(random, depth - 1), text: random_value(random, depth - 1)}),
    }
}

#[test]
fn a_quoting_rule_gives_back_what_it_was_made_from() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let [arguments, record, wanted] = [(); 3].map(|()| random_value(&mut random, 3));
        let scene = scene(&arguments, Some(&record));
        assert!(quoting(&scene, &wanted).gives(&scene, &wanted), "{wanted} from {scene}");
    }
}

#[test]
fn an_induced_rule_fits_most_of_its_examples() {
    let (mut random, mut found) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..1000 {
        let example = |_| {
            let [arguments, record, noise] = [(); 3].map(|()| random_value(&mut random, 2));
            let wanted = if random.u8(..4) == 0 { noise } else { json!({"was": record, "now": [arguments]}) };
            (scene(&arguments, Some(&record)), wanted)
        };
        let examples: Vec<_> = (0..7).map(example).collect();
        let examples: Vec<_> = examples.iter().map(|(scene, wanted)| (scene, wanted)).collect();
        if let Some(rule) = induce(&examples) {
            assert!(examples.iter().filter(|(scene, wanted)| rule.gives(scene, wanted)).count() > 3);
            found += 1;
        }
    }
    assert!(found > 500, "{found}");
}

#[test]
fn a_field_follows_the_argument_of_its_name_even_if_the_examples_never_vary_it() {
    let example = |size: &str, at: u8| {
        (scene(&json!({"size": size, "at": at}), None), json!({"size": size, "seat": at}))
    };
    let examples = [1, 2, 3].map(|at| example("small", at));
    let rule = induce(&examples.each_ref().map(|(scene, wanted)| (scene, wanted))).unwrap();
    let (scene, wanted) = example("large", 9);
    assert_eq!(rule.apply(&scene), Some(wanted));
}
