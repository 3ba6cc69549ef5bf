//! A checkpoint that rewrites the agent's system prompt.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PlaybookRule, playbook_text};

/// Stands in a diff for text that the agent fills in.
const FILLED_IN: &str = "{filled in by the agent}";

/// The agent's template is its passages in order, with text that it fills in between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Prompt {
    /// With no template, there is one that is empty, and its new text is added at the end.
    pub passages: Vec<Passage>,
    /// Whether text is also filled in before the first, and after the last.
    pub open_ends: [bool; 2],
    /// The playbook, which goes at the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<PlaybookRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Passage {
    pub old: String,
    pub new: String,
}

impl Prompt {
    /// In order. None if the text is not of this template.
    pub fn edits(&self, text: &str) -> Option<Vec<(Range<usize>, String)>> {
        let mut edits = Vec::new();
        let mut done = 0;
        let [open_start, open_end] = self.open_ends;
        for (index, Passage { old, new }) in self.passages.iter().enumerate() {
            let rest = &text[done..];
            let is_last = index + 1 == self.passages.len();
            let skipped = match is_last && !open_end {
                true => rest.trim_end().strip_suffix(old)?.len(),
                false => rest.find(old)?,
            };
            if index == 0 && !open_start && !rest[..skipped].trim().is_empty() {
                return None;
            }
            let parting = if old.is_empty() && !new.is_empty() && skipped > 0 { "\n\n" } else { "" };
            edits.push((done + skipped..done + skipped + old.len(), format!("{parting}{new}")));
            done += skipped + old.len();
        }
        // The team may have adopted some, in text that counts as filled in.
        let playbook = playbook_text(self.rules.iter().filter(|rule| !text.contains(&rule.text)));
        if !playbook.is_empty() {
            let is_alone = text.is_empty() && edits.iter().all(|(_, new)| new.is_empty());
            let parting = if is_alone { "" } else { "\n\n" };
            edits.push((text.len()..text.len(), format!("{parting}{playbook}")));
        }
        Some(edits)
    }

    pub fn has_template_of(&self, other: &Self) -> bool {
        self.open_ends == other.open_ends
            && self.passages.iter().map(|it| &it.old).eq(other.passages.iter().map(|it| &it.old))
    }

    pub fn changes_nothing(&self) -> bool {
        self.rules.is_empty() && self.passages.iter().all(|passage| passage.old == passage.new)
    }

    /// The whole template before and after.
    pub fn texts(&self) -> [String; 2] {
        let [before, after] = self.open_ends.map(|is_open| is_open.then_some(FILLED_IN));
        [false, true].map(|is_new| {
            let passages = self.passages.iter().map(|it| if is_new { &it.new[..] } else { &it.old[..] });
            let middle = Vec::from_iter(passages).join(&format!("\n{FILLED_IN}\n"));
            let playbook = playbook_text(self.rules.iter().filter(|_| is_new));
            let lines = before.into_iter().chain([&middle[..]]).chain(after).chain([&playbook[..]]);
            lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(passages: &[(&str, &str)], open_ends: [bool; 2]) -> Prompt {
        let passages = passages.iter().map(|(old, new)| Passage { old: (*old).into(), new: (*new).into() });
        Prompt { passages: passages.collect(), open_ends, rules: Vec::new() }
    }

    fn applied(prompt: &Prompt, text: &str) -> Option<String> {
        let mut result = text.to_owned();
        prompt.edits(text)?.into_iter().rev().for_each(|(range, new)| result.replace_range(range, &new));
        Some(result)
    }

    #[test]
    fn it_keeps_what_is_filled_in_and_steps_aside_for_another_template() {
        let two = prompt(&[("Help.", "Aid."), ("Be brief.", "Be kind.")], [false; 2]);
        assert_eq!(
            applied(&two, " Help. Ann says: Be brief. Be brief.\n").unwrap(),
            " Aid. Ann says: Be brief. Be kind.\n"
        );
        for other in
            ["Help. Ann.", "Now. Help. Ann. Be brief.", "Help. Ann. Be brief. Smile.", "Be brief. Help.", ""]
        {
            assert_eq!(applied(&two, other), None, "{other}");
        }
        let [alone, added] = [false, true].map(|is_open| prompt(&[("", "Aid.")], [is_open, false]));
        assert_eq!([applied(&alone, ""), applied(&alone, "Ann.")], [Some("Aid.".into()), None]);
        assert_eq!(applied(&added, "Ann.").unwrap(), "Ann.\n\nAid.");
    }

    #[test]
    fn a_playbook_goes_last_and_repeats_no_rule_that_the_team_has_adopted() {
        let rule = |text: &str| PlaybookRule { text: text.into(), lessons: Vec::new(), effect: None };
        let with_rules = |template: &str, open_ends| Prompt {
            rules: vec![rule("Smile."), rule("Wave.")],
            ..prompt(&[(template, template)], open_ends)
        };
        let playbook = "Follow these rules too:\n- Smile.\n- Wave.";
        let open = with_rules("Help.", [false, true]);
        assert_eq!(applied(&open, "Help. Ann.").unwrap(), format!("Help. Ann.\n\n{playbook}"));
        assert_eq!(
            applied(&open, "Help. Smile.").unwrap(),
            "Help. Smile.\n\nFollow these rules too:\n- Wave."
        );
        assert_eq!(applied(&open, "Help. Wave. Smile.").unwrap(), "Help. Wave. Smile.");
        assert_eq!(applied(&with_rules("", [false; 2]), "").unwrap(), playbook);
        assert!(!open.changes_nothing() && open.texts()[1].ends_with("- Wave.\n"));
    }
}
