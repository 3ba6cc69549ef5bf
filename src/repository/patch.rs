//! The unified diff in a reply, fenced or bare.

/// What `git diff` may write between `diff --git` and a file's first hunk.
const GIT_HEADERS: [&str; 9] = [
    "index ",
    "old mode",
    "new mode",
    "new file",
    "deleted file",
    "similarity ",
    "dissimilarity ",
    "rename ",
    "copy ",
];

pub(super) struct Patch {
    pub text: String,
}

impl Patch {
    /// All of the reply's diffs, without the words and fences around them, and without its reasoning.
    pub fn find(reply: &str) -> Option<Self> {
        let thought = reply.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
        let lines: Vec<_> = thought.map_or(reply, |(_, answer)| answer).split_inclusive('\n').collect();
        let mut text = String::new();
        let mut place = Place::Outside;
        let mut blanks = 0;
        for (number, line) in lines.iter().enumerate() {
            let has_at =
                |later: usize, start| lines.get(number + later).is_some_and(|it| it.starts_with(start));
            let names_files = has_at(0, "--- ") && has_at(1, "+++ ") && has_at(2, "@@ ");
            place = match place {
                _ if line.starts_with("diff --git ") => Place::Header,
                Place::Outside | Place::Hunk if names_files => {
                    // When git counts a hunk's lines for itself, only this tells it where the hunk ends.
                    text += "diff -u\n";
                    Place::Header
                }
                Place::Header | Place::Hunk if line.starts_with("@@ ") => Place::Hunk,
                Place::Header if GIT_HEADERS.iter().chain(&["--- ", "+++ "]).any(|it| has_at(0, it)) => place,
                // Models drop the space from an empty line of context. It is one only if the hunk goes on.
                Place::Hunk if line.trim_matches(['\r', '\n']).is_empty() => {
                    blanks += 1;
                    continue;
                }
                Place::Hunk if line.starts_with([' ', '+', '-', '\\']) => {
                    text += &" \n".repeat(blanks);
                    place
                }
                _ => Place::Outside,
            };
            blanks = 0;
            if place != Place::Outside {
                text.extend([line.strip_suffix('\n').unwrap_or(line), "\n"]);
            }
        }
        (!text.is_empty()).then_some(Self { text })
    }

    /// Whether its paths start with git's `a/` and `b/`.
    pub fn has_prefixes(&self) -> bool {
        let starts = ["diff --git a/", "diff --git \"a/", "--- a/", "+++ b/"];
        self.text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    Header,
    Hunk,
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIFF: &str =
        "diff --git a/a b/a\nindex 1..2\n--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n ```\n \n--- x\r\n+y\r\n";

    fn found(reply: &str) -> Option<String> {
        Patch::find(reply).map(|patch| patch.text)
    }

    #[test]
    fn only_the_diff_is_taken() {
        for reply in [
            DIFF.strip_suffix('\n').unwrap().into(),
            DIFF.replace("\n \n", "\n\n"),
            format!("Here:\n\n````diff\n{DIFF}````\n- I changed x.\n"),
            format!("Here:\n{DIFF}\n\nThat is all."),
            format!("<think>\n{DIFF}</think>{DIFF}"),
        ] {
            assert_eq!(found(&reply).as_deref(), Some(DIFF), "{reply}");
        }
        assert_eq!(found(&format!("```\n{DIFF}```\nand\n```\n{DIFF}```")), Some(DIFF.repeat(2)));
    }

    #[test]
    fn words_and_code_are_no_diff() {
        assert_eq!(found("--- \n- Add one.\n```python\nx = 1\n```\n@@ -1 +1 @@\n+x"), None);
    }
}
