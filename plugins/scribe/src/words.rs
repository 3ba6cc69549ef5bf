//! Text as the criterion `says` reads it, so that what is confirmed here is what a rollout is scored on.

/// In lower case. Scripts from U+0E00 on are mostly written with no spaces, so each of their letters is a word.
#[derive(PartialEq)]
pub struct Words(Vec<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        let spaced = |letter: char| if letter < '\u{e00}' { letter.into() } else { format!(" {letter} ") };
        let text: String = text.to_lowercase().chars().map(spaced).collect();
        let words = text.split(|letter: char| !letter.is_alphanumeric());
        Self(words.filter(|word| !word.is_empty()).map(Into::into).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether `part` has words, and they stand here side by side.
    pub fn hold(&self, part: &Self) -> bool {
        !part.0.is_empty() && self.0.windows(part.0.len()).any(|window| window == part.0)
    }

    /// The phrases are set apart by `|`.
    pub fn hold_any(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.hold(&Self::of(phrase)))
    }

    /// Whether each word is one of `others`.
    pub fn are_among(&self, others: &Self) -> bool {
        self.0.iter().all(|word| others.0.contains(word))
    }
}
