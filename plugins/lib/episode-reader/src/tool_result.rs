//! Tells a tool's error from its ordinary result.
//!
//! It looks only where tools put their status, since an ordinary result may well mention errors.

use std::borrow::Cow;
use std::collections::BTreeMap;

use outrigger_plugin::Message;
use serde_json::value::RawValue;

use crate::words::{Cues, Words, cues};

const ERROR_OPENINGS: Cues = cues!(
    "error|exception|traceback|failed|failure|fatal|invalid|unable to|could not|permission denied|access denied|\
    not found|no such|timed out|unauthorized|forbidden|internal server error|service unavailable|an error occurred|\
    tool use error|fehler|erreur|errore|erro"
);
/// These count anywhere in a result that is one short sentence.
const BRIEF_ERRORS: Cues =
    cues!("timed out|not found|does not exist|is not a valid|is not valid|is unavailable");
const BRIEF_BYTES: usize = 120;
const ERROR_OPENINGS_BEYOND_ASCII: [&str; 5] = ["エラー", "错误", "錯誤", "오류", "Ошибка"];
const EXIT_CODES: Cues =
    cues!("exit code|exit status|exited with code|exited with status|return code|returncode");
const EXIT_CODE_KEYS: [&str; 4] = ["exit_code", "exitCode", "returncode", "return_code"];
/// A shell tool gives the exit code within its first few lines or in its last, as in "Process exited with code 1".
const STATUS_LINES: usize = 4;
const MISSING_FILE: &str = "No such file or directory";
const STATUS_KEYS: [&str; 5] = ["status", "reason", "message", "code", "detail"];
const CRASHES: [&str; 8] = [
    "Traceback (most recent call last)",
    "Exception in thread ",
    "' panicked at ",
    ") panicked at ",
    "Segmentation fault",
    ": command not found",
    "npm ERR!",
    "net::ERR_",
];
/// A program reports how it went within this many bytes of its output's start or end.
const EDGE: usize = 800;

pub struct Failure<'a> {
    /// The part of the result that shows it.
    pub evidence: Cow<'a, str>,
    /// Whether tests ran and failed.
    pub is_test_run: bool,
}

impl<'a> Failure<'a> {
    fn shown_by(evidence: &'a str) -> Self {
        Self { evidence: evidence.into(), is_test_run: false }
    }

    fn into_owned<'b>(self) -> Failure<'b> {
        Failure { evidence: self.evidence.into_owned().into(), is_test_run: self.is_test_run }
    }
}

/// A tool that `only_looks` may be showing a log, so a crash in its result is not its own.
pub fn failure(result: &Message, only_looks: bool) -> Option<Failure<'_>> {
    let text = result.text.trim();
    let found = if text.starts_with('{')
        && let Ok(fields) = serde_json::from_str(text)
    {
        in_object(text, &fields, only_looks)
    } else if let Ok(inner) = serde_json::from_str::<String>(text) {
        in_text(&inner, only_looks).map(Failure::into_owned)
    } else if text.starts_with("[{") || text.starts_with("[[") || text.starts_with("[\"") {
        None
    } else {
        in_text(text, only_looks)
    };
    found.or_else(|| result.is_error.then(|| Failure::shown_by(text)))
}

/// For a program such as `grep`, whose exit code of 1 is an answer. A `cd` or a pipe before it may still have failed.
pub fn failure_of_question(result: &Message, only_looks: bool) -> Option<Failure<'_>> {
    let text = result.text.trim();
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    let in_field = EXIT_CODE_KEYS.iter().find_map(|key| fields.get(*key)?.get().parse().ok());
    // The lines between are what it found.
    let mut status_lines = text.lines().take(STATUS_LINES).chain(text.lines().last());
    match in_field.or_else(|| status_lines.find_map(own_exit_code)) {
        Some(1) if only_looks && !text.contains(MISSING_FILE) => None,
        Some(1) => failed_tests(text).or_else(|| {
            let is_trouble = |line: &&str| line.contains(MISSING_FILE) || shows_crash(line);
            edge_lines(text).find(is_trouble).map(Failure::shown_by)
        }),
        Some(2..) => Some(Failure::shown_by(text)),
        _ => failure(result, only_looks),
    }
}

/// Of a line that opens by giving it. One that a search has found may only mention one.
fn own_exit_code(line: &str) -> Option<u32> {
    let words = Words::of(&line[..line.floor_char_boundary(BRIEF_BYTES)]);
    let start = usize::from(words.has_at(0, cues!("process|command")));
    exit_code(line).filter(|_| words.has_at(start, EXIT_CODES))
}

fn in_object<'a>(
    text: &'a str,
    fields: &BTreeMap<String, &RawValue>,
    only_looks: bool,
) -> Option<Failure<'a>> {
    let outputs = ["stdout", "stderr", "output"].iter().filter(|_| !only_looks);
    let in_output = outputs
        .filter_map(|key| serde_json::from_str::<String>(fields.get(*key)?.get()).ok())
        .find_map(|output| failed_tests(&output).map(Failure::into_owned));
    let shows_a_record = only_looks && !fields.keys().all(|key| STATUS_KEYS.contains(&key.as_str()));
    let is_reported = || fields.iter().any(|(key, value)| reports_error(key, value.get(), shows_a_record));
    in_output.or_else(|| is_reported().then(|| Failure::shown_by(text)))
}

fn reports_error(key: &str, json: &str, shows_a_record: bool) -> bool {
    let is = |names: &[&str]| names.iter().any(|name| key.eq_ignore_ascii_case(name));
    if is(&["error", "errors", "is_error", "isError"]) {
        let content = json.trim_matches(|c: char| c.is_whitespace() || "[]{}\"".contains(c));
        !["", "null", "false", "0", "0.0"].contains(&content)
    } else if is(&["ok", "success"]) {
        json == "false"
    } else if is(&EXIT_CODE_KEYS) {
        json.parse::<i64>().is_ok_and(|code| code != 0)
    } else {
        // What was looked up may have failed, though the look-up did not.
        let says = |status: &str| json.trim_matches('"').eq_ignore_ascii_case(status);
        is(&["status", "status_code", "statusCode"])
            && (says("error") || is_http_error(json) || says("failed") && !shows_a_record)
    }
}

fn is_http_error(code: &str) -> bool {
    code.parse::<u16>().is_ok_and(|code| (400..600).contains(&code))
}

fn in_text(text: &str, only_looks: bool) -> Option<Failure<'_>> {
    if !only_looks && let Some(failure) = failed_tests(text) {
        return Some(failure);
    }
    let is_said = opens_with_error(text) || is_brief_error(text);
    if only_looks {
        return (is_said && !is_log(text)).then(|| Failure::shown_by(text));
    }
    match edge_lines(text).find_map(|line| Some((line, exit_code(line)?))) {
        Some((_, 0)) => None,
        _ if is_said => Some(Failure::shown_by(text)),
        Some((line, _)) => Some(Failure::shown_by(line)),
        None => edge_lines(text).find(|line| shows_crash(line)).map(Failure::shown_by),
    }
}

/// The lines near the end, last first, and then those near the start.
fn edge_lines(text: &str) -> impl Iterator<Item = &str> {
    let tail = text.floor_char_boundary(text.len().saturating_sub(EDGE));
    text[tail..].lines().rev().chain(text[..text.floor_char_boundary(EDGE.min(tail))].lines())
}

fn opens_with_error(text: &str) -> bool {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let opening = &text[..text.floor_char_boundary(64)];
    let words = Words::of(opening);
    let is_status_line = match &words.list[..] {
        [first, rest @ ..] if first.is(cues!("http")) && !opening.contains("://") => {
            rest.iter().take(3).any(|word| is_http_error(word.text))
        }
        [first, second, ..] => {
            is_http_error(first.text)
                && second.is(cues!("not|bad|forbidden|unauthorized|internal|service|too"))
        }
        _ => false,
    };
    is_status_line
        || names_an_exception(opening)
        || words.has_at(0, ERROR_OPENINGS)
        || ERROR_OPENINGS_BEYOND_ASCII.iter().any(|word| opening.starts_with(word))
}

/// Whether a line after the first has a log's level too.
fn is_log(text: &str) -> bool {
    let mut later = text[..text.floor_char_boundary(EDGE)].lines().skip(1);
    later.any(|line| ["DEBUG", "INFO", "WARN", "ERROR"].iter().any(|level| line.contains(level)))
}

fn is_brief_error(text: &str) -> bool {
    text.len() <= BRIEF_BYTES && !text.contains(['\n', ':']) && Words::of(text).has(BRIEF_ERRORS)
}

fn names_an_exception(line: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| {
        !name.contains(' ') && ["Error", "error", "Exception"].iter().any(|ending| name.ends_with(ending))
    })
}

fn shows_crash(line: &str) -> bool {
    names_an_exception(line) || line.starts_with("error[") || CRASHES.iter().any(|crash| line.contains(crash))
}

fn exit_code(line: &str) -> Option<u32> {
    let words = Words::of(Some(line).filter(|line| line.contains("xit") || line.contains("eturn"))?);
    words.matches(EXIT_CODES).find_map(|cue| words.list.get(cue.end)?.text.parse().ok())
}

/// A test runner's summary, such as `2 failed, 7 passed`, `FAILED (errors=1)` or `Failures: 3`.
fn failed_tests(text: &str) -> Option<Failure<'_>> {
    let reports_failures = |line: &&str| {
        let words = Words::of(line);
        let is_count =
            |at: usize| words.list.get(at).is_some_and(|word| word.text.parse().is_ok_and(|n: u32| n > 0));
        let counts_them =
            words.matches(cues!("failed|failing")).any(|cue| is_count(cue.start.wrapping_sub(1)))
                || words.matches(cues!("failures")).any(|cue| is_count(cue.end));
        ["FAILED ", "FAIL\t", "FAIL ", "--- FAIL"].iter().any(|opening| line.starts_with(opening))
            || counts_them && (words.list.len() <= 5 || words.has(cues!("passed|test|tests")))
    };
    let line = edge_lines(text)
        .filter(|line| line.contains("ail") || line.contains("AIL"))
        .find(reports_failures)?;
    Some(Failure { evidence: line.into(), is_test_run: true })
}
