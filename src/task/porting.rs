//! Gives a task from an earlier version of its agent today's prompt, tools and model.

use std::collections::BTreeSet;

use crate::mine::{parts, sentence_part, tool_part};
use crate::model::{Message, Part, Preamble, Setup, Version, VersionId, sentences};
use crate::store::{self, Store};

/// What a task's first reply answers.
pub(super) struct FirstRequest {
    pub setup: Setup,
    pub tools: Vec<serde_json::Value>,
    pub opening: Vec<Message>,
}

/// The version of the agent that a request has, and its episode's if that is an earlier one.
#[derive(Default)]
pub(super) struct Versions {
    pub version: Option<VersionId>,
    pub ported_from: Option<VersionId>,
}

/// `recorded` is the preamble of the call that the request came from.
pub(super) fn port(
    store: &Store,
    request: &mut FirstRequest,
    recorded: &Preamble,
) -> store::Result<Versions> {
    let versions = store.versions_of(&request.setup.agent)?;
    let own = parts(&request.setup, &recorded.system, &recorded.tools);
    // A version that only drops a part is fitted by the episodes before it too.
    let fitted =
        versions.iter().filter(|version| version.parts.is_subset(&own)).max_by_key(|it| it.parts.len());
    let Some((old, new)) = fitted.zip(versions.last()) else { return Ok(Versions::default()) };
    match store.archive().get::<Preamble>(&new.exemplar)? {
        Some(exemplar) if old.id != new.id => {
            rewrite(request, old, new, &exemplar);
            Ok(Versions { version: Some(new.id.clone()), ported_from: Some(old.id.clone()) })
        }
        _ => Ok(Versions { version: Some(old.id.clone()), ported_from: None }),
    }
}

fn rewrite(request: &mut FirstRequest, old: &Version, new: &Version, exemplar: &Preamble) {
    let changed = &old.parts ^ &new.parts;
    for part in &new.parts {
        if let Part::Model { upstream, name } = part {
            request.setup.upstream = upstream.clone();
            request.setup.model = Some(name.clone());
        }
    }
    request.tools.retain(|tool| !changed.contains(&tool_part(tool)));
    let added = &new.parts - &old.parts;
    request.tools.extend(exemplar.tools.iter().filter(|tool| added.contains(&tool_part(tool))).cloned());
    request
        .tools
        .sort_by_key(|tool| exemplar.tools.iter().position(|known| known == tool).unwrap_or(usize::MAX));
    if changed.iter().any(|part| matches!(part, Part::Sentence(_))) {
        let leading = request.opening.iter().take_while(|it| it.is_system()).count();
        let own: Vec<_> = request.opening.drain(..leading).collect();
        request.opening.splice(..0, refill(&exemplar.system, &own, &old.parts, &new.parts));
    }
}

/// The exemplar's template, with each gap in it filled as the task's own prompt fills its gaps.
fn refill(exemplar: &[Message], own: &[Message], old: &BTreeSet<Part>, new: &BTreeSet<Part>) -> Vec<Message> {
    let own_text = own.iter().map(Message::text).collect::<Vec<_>>().join("\n");
    let own_sentences: Vec<_> = sentences(&own_text).map(|it| (sentence_part(it), it)).collect();
    let is_filled_in = |(part, _): &(Part, _)| !old.contains(part) && !new.contains(part);
    let runs =
        own_sentences.chunk_by(|a, b| is_filled_in(a) == is_filled_in(b)).filter(|run| is_filled_in(&run[0]));
    let mut fillings = runs.map(|run| run.iter().map(|(_, sentence)| *sentence).collect::<String>());
    let mut texts = Vec::new();
    for message in exemplar {
        let template = message.text();
        let mut text = String::new();
        let template: Vec<_> = sentences(&template).map(|it| (sentence_part(it), it)).collect();
        for run in template.chunk_by(|a, b| !new.contains(&a.0) && !new.contains(&b.0)) {
            let (part, sentence) = &run[run.len() - 1];
            // The task's own wording has the dates that its reference went by.
            let own = own_sentences.iter().find(|(own, _)| own == part).map_or(sentence, |(_, own)| own);
            if let Some(words) = if new.contains(part) { Some(own.to_string()) } else { fillings.next() } {
                text += words.trim_end();
                text += &sentence[sentence.trim_end().len()..];
            }
        }
        texts.push((message.role.clone(), text));
    }
    let rest = fillings.collect::<String>();
    match texts.last_mut() {
        _ if rest.is_empty() => {}
        Some((_, last)) => *last = format!("{last}\n{rest}"),
        None => texts.push(("system".into(), rest)),
    }
    texts.into_iter().map(|(role, text)| Message { role, ..Message::user(text) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_gets_the_new_template_and_keeps_what_was_filled_in() {
        let template = |text: &str| sentences(text).map(sentence_part).collect::<BTreeSet<_>>();
        let old = template("Be kind. It is 2026-01-01. Spend 50.");
        let new = template("It is 2026-01-01. Spend 80. Be brief.");
        let exemplar = [Message::user("It is 2026-12-26. This is Bo.\nSpend 80. Be brief.".into())];
        let ported = |own: &str| refill(&exemplar, &[Message::user(own.into())], &old, &new)[0].text();
        let expected = "It is 2026-03-04. This is Ann. She is new.\nSpend 80. Be brief.";
        assert_eq!(ported("Be kind. It is 2026-03-04. This is Ann. She is new. Spend 50."), expected);
        assert_eq!(ported(expected), expected);
        assert_eq!(ported("Be kind. It is 2026-03-04. Spend 50."), "It is 2026-03-04. Spend 80. Be brief.");
    }
}
