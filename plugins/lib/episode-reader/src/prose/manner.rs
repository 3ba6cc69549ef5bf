//! How a reply is wanted, whatever it says. Each manner has a name as a `custom` criterion.

use std::fmt;

use outrigger_plugin::{Criterion, mentions, plain};

use super::tokens::{gist, word_count};

/// In an opening or a closing, it stands for the label of the passage that the reply draws on.
pub const SOURCE: &str = "{source}";
/// A reply may end in these, whatever it closes with.
pub const STOPS: [char; 7] = ['.', '!', '?', '。', '！', ',', ' '];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manner {
    /// In the order in which a reply is given them.
    AtMostWords(usize),
    Opens(String),
    Closes(String),
    NamesSource,
    InCapitals,
    InLowerCase,
}

impl fmt::Display for Manner {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtMostWords(count) => write!(formatter, "at most {count} words"),
            Self::InCapitals => formatter.write_str("in capitals"),
            Self::InLowerCase => formatter.write_str("in lower case"),
            Self::Opens(text) => write!(formatter, "starts with {text}"),
            Self::Closes(text) => write!(formatter, "ends with {text}"),
            Self::NamesSource => write!(formatter, "names {SOURCE}"),
        }
    }
}

impl Manner {
    pub fn named(name: &str) -> Option<Self> {
        let count = || name.strip_prefix("at most ")?.strip_suffix(" words")?.parse().ok();
        let mut plain_ones = [Self::InCapitals, Self::InLowerCase, Self::NamesSource].into_iter();
        plain_ones
            .find(|it| it.to_string() == name)
            .or_else(|| count().map(Self::AtMostWords))
            .or_else(|| name.strip_prefix("starts with ").map(|text| Self::Opens(text.into())))
            .or_else(|| name.strip_prefix("ends with ").map(|text| Self::Closes(text.into())))
    }

    pub fn of(criterion: &Criterion) -> Option<Self> {
        if let Criterion::Custom(name) = criterion { Self::named(name) } else { None }
    }

    pub fn criterion(&self) -> Criterion {
        Criterion::Custom(self.to_string())
    }

    pub fn needs_source(&self) -> bool {
        self.to_string().contains(SOURCE)
    }

    pub fn holds(&self, reply: &str, source: &str) -> bool {
        let filled = |text: &str| plain(&text.replace(SOURCE, source));
        let own = || if source.is_empty() { reply.into() } else { reply.replace(source, "") };
        match self {
            Self::AtMostWords(count) => word_count(reply) <= *count,
            Self::InCapitals => !own().contains(char::is_lowercase),
            Self::InLowerCase => !own().contains(char::is_uppercase),
            Self::Opens(text) => plain(reply).starts_with(&filled(text)),
            Self::Closes(text) => {
                plain(reply).trim_end_matches(STOPS).ends_with(filled(text).trim_end_matches(STOPS))
            }
            Self::NamesSource => mentions(&plain(reply), &plain(source)),
        }
    }

    /// The reply in these manners, as far as it can be made so. A reply is cut only to one sentence.
    pub fn give_all(manners: &[Self], reply: &str, source: &str) -> String {
        let mut manners = manners.to_vec();
        manners.sort();
        manners.iter().fold(reply.trim().into(), |reply: String, manner| manner.give(&reply, source))
    }

    fn give(&self, reply: &str, source: &str) -> String {
        // A word is set off by a space, and a mark such as a quote is not.
        let gap = |text: &str| if text.contains(char::is_alphanumeric) || text == "-" { " " } else { "" };
        let around_source = |change: fn(&str) -> String| match source {
            "" => change(reply),
            _ => Vec::from_iter(reply.split(source).map(change)).join(source),
        };
        match self {
            _ if self.holds(reply, source) => reply.into(),
            Self::AtMostWords(_) => gist(reply).into(),
            Self::InCapitals => around_source(str::to_uppercase),
            Self::InLowerCase => around_source(str::to_lowercase),
            Self::Opens(text) => format!("{}{}{reply}", text.replace(SOURCE, source), gap(text)),
            Self::Closes(text) => format!("{reply}{}{}", gap(text), text.replace(SOURCE, source)),
            Self::NamesSource => format!("{reply} {source}"),
        }
    }
}
