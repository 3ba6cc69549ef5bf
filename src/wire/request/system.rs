//! Rewrites the system prompt in a request, and no other byte.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::{Prompt, text_of};
use crate::wire::Protocol;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// Changes the first system message, or adds one. None if the request is not of the prompt's template.
pub fn with_prompt(protocol: Protocol, request: &[u8], prompt: &Prompt) -> Option<Vec<u8>> {
    let fields: Fields = serde_json::from_slice(request).ok()?;
    let place = |raw: &RawValue| {
        let start = raw.get().as_ptr().addr() - request.as_ptr().addr();
        start..start + raw.get().len()
    };
    let splice =
        |at: Range<usize>, text: String| [&request[..at.start], text.as_bytes(), &request[at.end..]].concat();
    let (own_key, list_key) = match protocol {
        Protocol::Chat => (None, Some("messages")),
        Protocol::Messages => (Some("system"), None),
        Protocol::Responses => (Some("instructions"), Some("input")),
    };
    let own = own_key.and_then(|key| fields.get(key).copied());
    let list = list_key.and_then(|key| fields.get(key).copied());
    let filled = own.filter(|raw| !["null", "\"\""].contains(&raw.get()));
    if let Some(raw) = filled.or_else(|| leading_content(list?)).or(own) {
        return Some(splice(place(raw), rewrite(serde_json::from_str(raw.get()).ok()?, prompt)?.to_string()));
    }
    let text = rewrite(Value::Null, prompt)?;
    let (opening, added) = match own_key {
        Some(key) => (request.iter().position(|byte| *byte == b'{')?, format!("{}:{text},", json!(key))),
        None => (
            place(list.filter(|raw| raw.get().starts_with('[') && raw.get().contains('{'))?).start,
            format!("{},", json!({"role": "system", "content": text})),
        ),
    };
    Some(splice(opening + 1..opening + 1, added))
}

fn leading_content(list: &RawValue) -> Option<&RawValue> {
    let messages: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
    let first: Fields = serde_json::from_str(messages.first()?.get()).ok()?;
    let role: String = serde_json::from_str(first.get("role")?.get()).ok()?;
    first.get("content").copied().filter(|_| ["system", "developer"].contains(&&role[..]))
}

/// New text goes into the part where the old began.
fn rewrite(content: Value, prompt: &Prompt) -> Option<Value> {
    let whole = text_of(&content);
    let mut edits =
        prompt.edits(&whole)?.into_iter().filter(|(old, new)| whole[old.clone()] != *new).peekable();
    let mut done = 0;
    let mut end = 0;
    let mut next_piece = |length: usize| {
        let mut piece = String::new();
        end += length;
        while let Some((old, new)) = edits.next_if(|(old, _)| old.start < end || end == whole.len()) {
            piece += &whole[done..old.start];
            piece += &new;
            done = old.end;
        }
        piece += whole.get(done..end).unwrap_or_default();
        done = done.max(end);
        piece
    };
    match content {
        Value::Array(parts) if !whole.is_empty() => {
            let mut kept: Vec<Value> = Vec::new();
            for mut part in parts {
                let mut is_emptied = false;
                if let Some(Value::String(text)) = part.get_mut("text") {
                    let piece = next_piece(text.len());
                    is_emptied = piece != *text && piece.trim().is_empty();
                    *text = piece;
                }
                // Anthropic refuses a blank part.
                match (is_emptied, kept.last_mut(), part.get("cache_control")) {
                    (false, ..) => kept.push(part),
                    (true, Some(Value::Object(last)), Some(mark)) => {
                        drop(last.insert("cache_control".into(), mark.clone()))
                    }
                    (true, ..) => {}
                }
            }
            Some(kept.into())
        }
        _ => Some(next_piece(whole.len()).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Passage;
    use crate::wire::Request;

    fn prompt(passages: &[(&str, &str)]) -> Prompt {
        let passages = passages.iter().map(|(old, new)| Passage { old: (*old).into(), new: (*new).into() });
        Prompt { passages: passages.collect(), open_ends: [false; 2], rules: Vec::new() }
    }

    fn system(protocol: Protocol, request: &str, prompt: &Prompt) -> Option<String> {
        let changed = with_prompt(protocol, request.as_bytes(), prompt)?;
        assert!(changed.ends_with(br#", "n": 1.50}"#), "the rest is kept as it is written");
        Some(Request::parse(protocol, &changed).unwrap().system.iter().map(|it| it.text()).collect())
    }

    #[test]
    fn each_protocol_has_its_system_prompt_changed_or_added() {
        let user = r#"{"role": "user", "content": "Help."}"#;
        for (protocol, with, without) in [
            (
                Protocol::Chat,
                format!(r#""messages": [{{"role": "developer", "content": "Help."}}, {user}]"#),
                format!(r#""messages": [{user}]"#),
            ),
            (
                Protocol::Messages,
                format!(r#""system": "Help.", "messages": [{user}]"#),
                format!(r#""messages": [{user}]"#),
            ),
            (
                Protocol::Responses,
                r#""instructions": "Help.", "input": "Hi""#.into(),
                r#""input": "Hi""#.into(),
            ),
            (
                Protocol::Responses,
                r#""instructions": null, "input": [{"role": "system", "content": "Help."}]"#.into(),
                r#""instructions": null, "input": "Hi""#.into(),
            ),
        ] {
            let [with, without] = [with, without].map(|fields| format!(r#" {{{fields}, "n": 1.50}}"#));
            let changing = prompt(&[("Help.", "Say \"aid\".")]);
            let adding = prompt(&[("", "Aid.")]);
            assert_eq!(system(protocol, &with, &changing).unwrap(), "Say \"aid\".", "{with}");
            assert_eq!(system(protocol, &without, &adding).unwrap(), "Aid.", "{without}");
            assert_eq!(
                [system(protocol, &with, &adding), system(protocol, &without, &changing)],
                [None, None]
            );
        }
    }

    #[test]
    fn a_mark_for_the_cache_outlasts_its_part_and_no_message_means_no_change() {
        let parts = json!([{"text": "Help. "}, {"text": "Smile.", "cache_control": {}}]);
        assert_eq!(
            rewrite(parts, &prompt(&[("Help. Smile.", "Aid.")])),
            Some(json!([{"text": "Aid.", "cache_control": {}}]))
        );
        assert_eq!(with_prompt(Protocol::Chat, br#"{"messages": [ ]}"#, &prompt(&[("", "Aid.")])), None);
    }

    #[test]
    fn parts_add_up_to_the_same_text_wherever_they_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let text = "Help.Zoë-is-here.Be-brief.";
        let prompt = prompt(&[("Help.", "Aid-them."), ("Be-brief.", "Smile.")]);
        for _ in 0..200 {
            let parts =
                text.split_inclusive(|_| random.u8(..4) == 0).map(|it| json!({"type": "text", "text": it}));
            let rewritten = rewrite(parts.collect(), &prompt).unwrap();
            assert_eq!(text_of(&rewritten), "Aid-them.Zoë-is-here.Smile.");
            assert!(rewritten.as_array().unwrap().iter().all(|part| part["text"] != ""));
        }
    }
}
