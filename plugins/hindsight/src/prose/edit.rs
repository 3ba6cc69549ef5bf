//! What changed between a reply and the text that the team put in its place.

use episode_reader::prose::{Content, Manner, SOURCE, STOPS, Sources, Token, find_run, tokens, word_count};

/// Of the fixed words before or after an answer, such as "Answer:".
const MOST_FRAME_WORDS: usize = 6;
const MOST_FRAME_BYTES: usize = 60;
/// A longer text is no one fact, and may rightly be put in other words.
const MOST_FACT_WORDS: usize = 12;
const MOST_NEW_WORDS: usize = 6;
const MOST_NUMBERS: usize = 3;
/// A shortened reply may be twice as long as the team's, or have this many words more.
const SPARE_WORDS: usize = 5;
/// Fewer capitals may be an abbreviation.
const FEWEST_CASED_LETTERS: usize = 6;
/// They set a closing phrase off from an answer.
const BREAKS: [&str; 6] = [". ", "。", " – ", " — ", " - ", " | "];

pub struct Edit {
    pub contents: Vec<Content>,
    /// Those that the reply lacked.
    pub manners: Vec<Manner>,
    pub source: Option<String>,
}

impl Edit {
    pub fn read(sources: &Sources, reply: &str, edited: &str) -> Self {
        let mut labels = sources.labelled().into_iter().map(|(label, _)| label);
        let label = labels.find(|label| edited.contains(label) && Manner::NamesSource.holds(edited, label));
        let marked = label.map_or(edited.into(), |label| edited.replace(label, SOURCE));
        let (before, answer, after) = unframed(sources, marked.trim());

        let mut manners = Vec::new();
        manners.extend((!before.is_empty()).then(|| Manner::Opens(before.into())));
        manners.extend((!after.is_empty()).then(|| Manner::Closes(after.into())));
        manners.extend(answer.contains(SOURCE).then_some(Manner::NamesSource));
        let answer = answer.replace(SOURCE, "");
        let count = word_count(edited);
        manners.push(Manner::AtMostWords(count + count.max(SPARE_WORDS)));
        let is_as_written = sources.texts.iter().any(|(_, text)| text.contains(answer.trim_matches(STOPS)));
        let has_case =
            answer.matches(|it: char| it.is_lowercase() || it.is_uppercase()).count() >= FEWEST_CASED_LETTERS;
        if has_case && !is_as_written {
            manners.extend(
                [Manner::InCapitals, Manner::InLowerCase].into_iter().filter(|it| it.holds(&answer, "")),
            );
        }
        let holds = |manner: &Manner, text| manner.holds(text, label.unwrap_or_default());
        manners.retain(|manner| holds(manner, edited) && !holds(manner, reply));
        Self { contents: contents(sources, reply, &answer), manners, source: label.map(Into::into) }
    }
}

/// The fixed text before the answer, the answer, and the fixed text after it.
fn unframed<'a>(sources: &Sources, text: &'a str) -> (&'a str, &'a str, &'a str) {
    let is_a_frame = |frame: &str| frame.len() <= MOST_FRAME_BYTES && word_count(frame) <= MOST_FRAME_WORDS;
    let lead =
        |end: Option<usize>| end.filter(|end| is_a_frame(&text[..*end]) && !text[*end..].trim().is_empty());
    let label_end =
        text.starts_with(SOURCE).then(|| text.len() - text[SOURCE.len()..].trim_start_matches(':').len());
    let heading_end = [": ", "："].iter().find_map(|colon| Some(text.find(colon)? + colon.len()));
    let heading_end = heading_end.filter(|end| !text[*end..].starts_with(SOURCE));
    let marks_end = text.find(|it: char| it.is_alphanumeric() || "{$£€¥(¿¡".contains(it));
    let start = lead(heading_end).or(lead(label_end)).or(lead(marks_end)).unwrap_or(0);
    let rest = text[start..].trim_end_matches(STOPS);

    let tail = |start: Option<usize>| start.filter(|start| *start > 0 && is_a_frame(&rest[*start..]));
    let label_start =
        rest.rfind(SOURCE).filter(|at| !rest[at + SOURCE.len()..].contains(char::is_alphanumeric));
    let label_start = label_start.map(|at| {
        // With what introduces it, as in "(Source: " or "Source: ".
        let before = rest[..at].trim_end();
        let bracket = before.rfind('(').filter(|open| !before[*open..].contains(')'));
        let heading = before.strip_suffix(':').and_then(|it| it.rfind(char::is_whitespace));
        tail(bracket).or(tail(heading)).unwrap_or(at)
    });
    let last_line = rest.rfind('\n').filter(|at| !rest[*at..].trim_start().starts_with(['-', '*', '•']));
    let marks_start = rest.trim_end_matches(['*', '_', '"', '”', '»', '`']).len();
    let breaks =
        BREAKS.iter().filter_map(|it| Some(rest.find(it)? + if it.starts_with(' ') { 0 } else { it.len() }));
    // After any other answer, the last words may be a part of it.
    let phrase = breaks
        .chain(rest.find(SOURCE))
        .min()
        .filter(|at| is_quoted(sources, &rest[..*at]) && !is_quoted(sources, rest));
    let end = tail(phrase).or(tail(label_start)).or(tail(last_line)).unwrap_or(marks_start);
    (text[..start].trim(), rest[..end].trim(), rest[end..].trim())
}

fn is_quoted(sources: &Sources, text: &str) -> bool {
    let own = tokens(text);
    sources.texts.iter().any(|(_, source)| find_run(&tokens(source), &own).is_some())
}

/// The answer itself if it is a few words of a source, and otherwise the few words or the numbers that are new.
fn contents(sources: &Sources, reply: &str, answer: &str) -> Vec<Content> {
    let (own, old, asked) = (tokens(answer), tokens(reply), tokens(sources.ask));
    let written = |run: &[Token]| Content::Holds(answer[run[0].start..run[run.len() - 1].end()].into());
    if word_count(answer) <= MOST_FACT_WORDS && is_quoted(sources, answer) {
        return vec![written(&own)];
    }
    let runs = own.split(|token| old.contains(token) || asked.contains(token));
    let runs = Vec::from_iter(runs.filter(|run| run.iter().any(Token::is_content)));
    let facts = match runs.iter().map(|run| run.len()).sum::<usize>() {
        ..=MOST_NEW_WORDS => runs,
        _ => runs
            .iter()
            .flat_map(|run| run.chunks(1))
            .filter(|it| it[0].has_digit())
            .take(MOST_NUMBERS)
            .collect(),
    };
    facts.into_iter().map(written).chain([Content::AgreesWithReference]).collect()
}
