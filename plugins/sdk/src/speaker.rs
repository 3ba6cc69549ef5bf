//! Tells a person's words from what a client program puts into their turn.

use std::borrow::Cow;

use crate::{Message, Role};

/// Clients wrap their own text in these. Other tags stay, since clients wrap the request in those too.
const CLIENT_TAGS: [&str; 11] = [
    "system-reminder",
    "environment_details",
    "environment_context",
    "user_instructions",
    "ide_opened_file",
    "ide_selection",
    "local-command-stdout",
    "local-command-caveat",
    "command-message",
    "task-notification",
    "turn_aborted",
];
/// How Claude Code and Codex open the summary that takes a history's place.
const SUMMARY_OPENINGS: [&str; 2] = [
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
];

impl Message {
    /// What a person said in it. None if it is not a user's, or if the client program wrote all of it.
    pub fn persons_words(&self) -> Option<Cow<'_, str>> {
        if self.role != Role::User {
            return None;
        }
        let mut words = Cow::from(&self.text);
        let has_tags = self.text.contains('<') && self.text.contains("</");
        for tag in CLIENT_TAGS.iter().filter(|_| has_tags) {
            if let Some(rest) = without_blocks(&words, tag) {
                words = rest.into();
            }
        }
        let is_summary = SUMMARY_OPENINGS.iter().any(|opening| words.starts_with(opening));
        (self.text.is_empty() || !words.is_empty() && !is_summary).then_some(words)
    }
}

/// None if it has none. A tag that is not closed is only being talked about.
fn without_blocks(mut text: &str, tag: &str) -> Option<String> {
    let (start, end) = (format!("<{tag}>"), format!("</{tag}>"));
    let mut kept = Vec::new();
    while let Some((before, rest)) = text.split_once(&start)
        && let Some((_, after)) = rest.split_once(&end)
    {
        kept.push(before.trim());
        text = after;
    }
    kept.first()?;
    kept.push(text.trim());
    kept.retain(|it| !it.is_empty());
    Some(kept.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_client_wrote_is_left_out() {
        let words = |text: &str| Message::new(Role::User, text).persons_words().map(Cow::into_owned);
        let note = "<system-reminder>\nThat is wrong.\n</system-reminder>";
        let place = "<environment_details>/home</environment_details>";
        assert_eq!(words(&format!("{note}Hello{note} again\n{place}")).unwrap(), "Hello\nagain");
        assert_eq!(words(&format!("{note}\n{place}\n")), None);
        assert_eq!(words(&format!("{note}{}. The user said: wrong.", SUMMARY_OPENINGS[0])), None);
        for own in ["", "<task>Mend it</task>", "What is </b> or <system-reminder> for?"] {
            assert_eq!(words(own).unwrap(), own);
        }
    }
}
