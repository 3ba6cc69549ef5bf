//! The built-in kinds of personal data, and how each is told from an identifier that looks like it.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::Regex;

use super::matching::{Match, Validator};

const FILE_ENDINGS: [&str; 12] =
    ["png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service", "timer", "socket"];

const BEFORE_A_VERSION: [&str; 9] =
    ["v", "ver", "rev", "release", "build", "firmware", "section", "clause", "chapter"];
const ARCHIVE_ENDINGS: [&str; 6] = [".tar", ".zip", ".jar", ".nupkg", "-py3", "-cp3"];

pub static KINDS: LazyLock<[(&str, Regex, Validator); 5]> = LazyLock::new(|| {
    let word = |body| format!(r"(?:(?-u:\b)|\\[nrt])({body})(?-u:\b)");
    let phone = format!(
        r"(\+[1-9](?:[ .()-]{{0,2}}[0-9]){{7,14}})|(\([2-9][0-9]{{2}}\) ?[0-9]{{3}}[ .-][0-9]{{4}})|{}",
        word(r"[2-9][0-9]{2}[ .-][0-9]{3}[ .-][0-9]{4}")
    );
    let kinds: [(_, String, Validator); 5] = [
        ("email", r"(?:\\[nrt]|\\u[0-9a-fA-F]{4})?([\w.+-]+@[\w-]+(?:\.[\w-]+)+)".into(), is_email),
        ("iban", word(r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?"), is_iban),
        ("card", word(r"[2-6][0-9]{3}(?:[ -][0-9]{4}){3}|[2-6][0-9]{3}(?:[ -]?[0-9]){9,15}"), is_card),
        ("phone", phone, is_phone),
        ("ip", word(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}"), is_address),
    ];
    kinds.map(|(kind, pattern, test)| (kind, Regex::new(&pattern).expect("the patterns are valid"), test))
});

/// Not `left-pad@1.3.0`, `icon@2x.png`, `git@host.example` or `a@b.reshape(2)`.
fn is_email(Match { value, after, .. }: &Match) -> bool {
    let ending = value.rsplit('.').next().unwrap_or_default();
    ending.chars().count() >= 2
        && ending.chars().all(char::is_alphabetic)
        && !FILE_ENDINGS.contains(&ending)
        && !value.starts_with("git@")
        && !(after.starts_with('(') && value.find('@') <= Some(2))
}

/// By its check digits. The pattern may have taken a short word after it.
fn is_iban(Match { value, .. }: &Match) -> bool {
    let checks_out = |text: &str| {
        let text = text.replace(' ', "");
        let digits = text.chars().skip(4).chain(text.chars().take(4)).filter_map(|it| it.to_digit(36));
        digits.fold(0, |rest, digit| (rest * if digit < 10 { 10 } else { 100 } + digit) % 97) == 1
    };
    checks_out(value) || value.rsplit_once(' ').is_some_and(|(start, _)| checks_out(start))
}

/// One number in ten passes the checksum, so it must also have an issuer's start and length.
fn is_card(found: &Match) -> bool {
    let digits: Vec<_> = found.value.chars().filter_map(|digit| digit.to_digit(10)).collect();
    let weights = [1, 2].into_iter().cycle();
    let sum: u32 =
        digits.iter().rev().zip(weights).map(|(digit, by)| digit * by / 10 + digit * by % 10).sum();
    let is_issued = matches!(
        (&digits[..2], digits.len()),
        ([3, 4 | 7], 15) | ([3, 0 | 6 | 8], 14) | ([3, 5] | [2, 2..=7] | [5, _], 16) | ([4 | 6, _], 16 | 19)
    );
    is_issued && sum.is_multiple_of(10) && stands_alone(found)
}

fn is_phone(found: &Match) -> bool {
    let is_decimal = found.value.matches('.').count() == 1 && !found.value.contains([' ', '-']);
    let is_a_sum =
        found.value.starts_with('+') && found.before.ends_with(|it: char| it.is_ascii_digit() || it == ')');
    let has_a_country_code = ["+1-", "1-", "1."].iter().any(|code| found.before.ends_with(code));
    !is_decimal && !is_a_sum && (has_a_country_code || stands_alone(found))
}

/// Not a version, and not an address that every machine has.
fn is_address(found: &Match) -> bool {
    let lead = found.before.trim_end_matches([' ', ':', '=', '"', '\'', '\\']);
    let last_word = lead.rsplit(|it: char| !it.is_ascii_alphabetic() && it != '.').next().unwrap_or_default();
    let last_word = last_word.trim_end_matches('.').to_ascii_lowercase();
    let is_version = last_word.ends_with("version")
        || BEFORE_A_VERSION.contains(&last_word.as_str())
        || ["==", ">=", "<=", "~=", "^"].iter().any(|sign| found.before.ends_with(sign))
        || ARCHIVE_ENDINGS.iter().any(|ending| found.after.starts_with(ending));
    let is_a_hosts = |it: Ipv4Addr| !it.is_loopback() && !it.is_unspecified() && it.octets()[0] != 255;
    let goes_on =
        found.after.strip_prefix('.').is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
    found.value.parse().is_ok_and(is_a_hosts)
        && !is_version
        && !goes_on
        && !is_joined_to_what_is_before(found)
}

/// Whether it is no part of a longer code, such as `ORD-202-555-0101` or a number's decimals.
fn stands_alone(found: &Match) -> bool {
    let goes_on = matches!(found.after.as_bytes(), [b'-', next, ..] if next.is_ascii_alphanumeric());
    !goes_on && !is_joined_to_what_is_before(found)
}

fn is_joined_to_what_is_before(found: &Match) -> bool {
    match found.before.as_bytes() {
        [.., last, b'.'] => last.is_ascii_digit(),
        [.., b'\\', _, b'-'] => false,
        [.., last, b'-'] => last.is_ascii_uppercase(),
        [.., last, b'/'] => last.is_ascii_alphabetic() && found.value.matches('.').count() == 3,
        _ => false,
    }
}
