//! An agent's model, tools and prompt, as parts that can be compared.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Message, Part, Setup, sentences};
use crate::plugin::tool_name;

/// These are the same for all of one day's episodes, and yet are filled in.
pub static DATES: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
    let patterns = [
        r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\b\d\d?[/.]\d\d?[/.]\d{2,4}|\b\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?",
        r"\b20[2-9]\d\D{1,2}\d\d?\D{1,2}\d\d?|(?:\w+, )?\b\d\d? (?:\pL+ ){1,3}20[2-9]\d\b",
        r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b",
        &format!(r"\b(?:\d\d?(?:st|nd|rd|th)? {month}|{month} \d\d?(?:st|nd|rd|th)?\b|{month}),? \d{{4}}"),
        &format!(r"\b{month} \d\d?(?:st|nd|rd|th)?\b"),
    ];
    Regex::new(&format!("(?i){}", patterns.join("|"))).expect("the pattern is valid")
});

pub fn parts(setup: &Setup, system: &[Message], tools: &[Value]) -> BTreeSet<Part> {
    let model = setup.model.clone().map(|name| Part::Model { upstream: setup.upstream.clone(), name });
    let mut parts: BTreeSet<_> = model.into_iter().chain(tools.iter().map(tool_part)).collect();
    system.iter().for_each(|message| parts.extend(sentences(&message.text()).map(sentence_part)));
    parts
}

pub fn sentence_part(sentence: &str) -> Part {
    Part::Sentence(xxh3_64(DATES.replace_all(sentence.trim(), "").as_bytes()))
}

pub fn tool_part(tool: &Value) -> Part {
    let mut sorted = tool.clone();
    sorted.sort_all_objects();
    Part::Tool { name: tool_name(tool), digest: xxh3_64(sorted.to_string().as_bytes()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_filled_in_however_it_is_written() {
        for [one, next] in [
            ["2026/12/25", "2027/1/2"],
            ["Friday, December 25", "Saturday, January 2nd"],
            ["2026年12月25日", "2027年1月2日"],
            ["viernes, 25 de diciembre de 2026", "sábado, 2 de enero de 2027"],
        ] {
            assert_eq!(
                sentence_part(&format!("Date: {one}")),
                sentence_part(&format!("Date: {next}")),
                "{one}"
            );
        }
        assert_ne!(sentence_part("The margin 10 applies"), sentence_part("The margin 20 applies"));
    }

    #[test]
    fn sentences_add_up_to_their_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let text: String = (0..random.usize(0..30))
                .map(|_| random.choice(['a', '.', ' ', '\n', '。']).unwrap())
                .collect();
            assert_eq!(sentences(&text).collect::<String>(), text);
        }
    }
}
