//! Takes secrets out of what is stored, and swaps personal data for pseudonyms.

use std::borrow::Cow;
use std::sync::{LazyLock, Mutex};

use hmac::{Hmac, KeyInit, Mac};
use memchr::memmem::Finder;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::config::{Pattern, Privacy, secret_in};
use crate::model::Message;
use crate::store::{self, Result, Store};

const MASK: &str = "[secret]";
const KEY_NAME: &str = "pseudonyms";
const SECRET_NAMES: &str = "password|passwd|passphrase|secret|secret[_-]?key|secret[_-]?access[_-]?key|api[_-]?key|\
    access[_-]?token|auth[_-]?token|refresh[_-]?token|private[_-]?key";

/// These also name harmless things, so only a long value is taken for a secret.
const TOKEN_NAMES: &str = "token|account[_-]?key|authorization";
const TOKEN_BYTES: usize = 16;

/// In each pattern, the group is what gets replaced. A word may start after an escape such as `\n`,
/// since tool arguments and results are JSON inside a string.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let keys = [
        r"sk-[A-Za-z0-9_-]{20,}",
        r"(?:sk|rk)_(?:live|test)_[A-Za-z0-9]{16,}",
        r"(?:gh[pousr]|hf|gsk|npm)_[A-Za-z0-9]{30,}",
        r"(?:github_pat_|glpat-|xai-|pypi-|xox[abeprs]-)[A-Za-z0-9_-]{20,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"AIza[A-Za-z0-9_-]{35}",
        r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    ];
    let patterns = [
        &format!(r"(?:(?-u:\b)|\\[nrt])({})", keys.join("|")),
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?s:.*?)-----END [A-Z ]*PRIVATE KEY-----|[A-Za-z0-9+/=\r\n]*))",
        &format!(r"(?i-u:bearer |authorization: [a-z]+ |[?&]key=)([A-Za-z0-9._~+/=-]{{{TOKEN_BYTES},}})"),
        &format!(
            r#"(?i-u:{TOKEN_NAMES}|{SECRET_NAMES})[\\"']*[ \t]*[:=][ \t]*[\\"']*([A-Za-z0-9._~+/=-]{{{TOKEN_BYTES},}})(?:[\s"'\\&,;]|$)"#
        ),
        r#"://[A-Za-z0-9._%-]*:([^\s/@"\\]+)@"#,
        &format!(r#"(?i-u:{SECRET_NAMES})["']?[ \t]*[:=][ \t]*(?:"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)')"#),
        &format!(r#"(?i-u:{SECRET_NAMES})\\"[ \t]*:[ \t]*\\"([^"\\\n]+)\\""#),
        &format!(r#"(?i-u:{SECRET_NAMES})=([^\s"'\\&,;()\[]{{6,}})"#),
        &format!(
            r#"(?i-u:{SECRET_NAMES})(?::| is) ([^\s"'\\,\[]*[0-9][^\s"'\\,]{{3,}}|[^\s"'\\,\[]{{3,}}[0-9][^\s"'\\,]*)"#
        ),
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

static SECRET_FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{SECRET_NAMES})$")).expect("the pattern is valid"));

static TOKEN_FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{TOKEN_NAMES})$")).expect("the pattern is valid"));

static PERSONAL: LazyLock<[(&str, Regex); 5]> = LazyLock::new(|| {
    let word = |body| format!(r"(?:(?-u:\b)|\\[nrt])({body})(?-u:\b)");
    [
        ("email", r"(?:\\[nrt]|\\u[0-9a-fA-F]{4})?([\w.+-]+@[\w-]+(?:\.[\w-]+)+)".into()),
        ("iban", word(r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?")),
        ("card", word(r"[2-6][0-9]{3}(?:[ -]?[0-9]){9,15}")),
        (
            "phone",
            format!(
                r"(\+[0-9](?:[ .()-]{{0,2}}[0-9]){{7,14}})|(\([0-9]{{3}}\) ?[0-9]{{3}}[ .-][0-9]{{4}})|{}",
                word(r"[0-9]{3}[ .-][0-9]{3}[ .-][0-9]{4}")
            ),
        ),
        ("ip", word(r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}")),
    ]
    .map(|(kind, pattern)| (kind, Regex::new(&pattern).expect("the patterns are valid")))
});

pub struct Redactor {
    settings: Privacy,
    store: Store,
    /// Made at first need, so that a restore into a new folder brings the old one back.
    key: Mutex<Option<Hmac<sha2::Sha256>>>,
}

/// Redacts the parts of one call.
pub struct Cleaner<'a> {
    settings: &'a Privacy,
    credentials: Vec<Finder<'static>>,
    /// Set if personal data is swapped.
    key: Option<Hmac<sha2::Sha256>>,
}

impl Redactor {
    pub fn new(settings: &Privacy, store: Store) -> Self {
        Self { settings: settings.clone(), store, key: Mutex::default() }
    }

    pub fn cleaner(&self, credentials: &[String]) -> Result<Cleaner<'_>> {
        let credentials = credentials.iter().map(|key| Finder::new(key).into_owned()).collect();
        let key = self.settings.has_pseudonyms().then(|| self.key()).transpose()?;
        Ok(Cleaner { settings: &self.settings, credentials, key })
    }

    /// For what a fleet's sidecar has redacted, so that no pseudonym gets a pseudonym.
    pub fn masker(&self) -> Cleaner<'_> {
        Cleaner { settings: &self.settings, credentials: Vec::new(), key: None }
    }

    pub fn reload(&self) {
        *store::lock(&self.key) = None;
    }

    fn key(&self) -> Result<Hmac<sha2::Sha256>> {
        let mut key = store::lock(&self.key);
        if let Some(key) = &*key {
            return Ok(key.clone());
        }
        let secret = match &self.settings.pseudonym_key_env {
            Some(variable) => secret_in(variable).map_err(std::io::Error::other)?,
            None => self.store.secret(KEY_NAME)?,
        };
        Ok(key
            .insert(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
            .clone())
    }
}

impl Cleaner<'_> {
    pub fn user(&self, mut user: String) -> String {
        match &self.key {
            Some(key) if self.settings.pseudonyms && !user.starts_with("[user:") => {
                return pseudonym(key, "user", &user);
            }
            _ => self.mask(&mut user),
        }
        user
    }

    pub fn messages(&self, messages: &mut [Message]) {
        for message in messages {
            self.value(&mut message.content);
            self.fields(&mut message.other_fields);
            message.tool_calls.iter_mut().for_each(|call| self.arguments(&mut call.function.arguments));
        }
    }

    pub fn schemas(&self, tools: &mut [Value]) {
        tools.iter_mut().for_each(|tool| self.value(tool));
    }

    pub fn fields(&self, fields: &mut Map<String, Value>) {
        for (mut name, mut value) in std::mem::take(fields) {
            match &value {
                Value::String(_) | Value::Number(_) if SECRET_FIELD.is_match(&name) => value = MASK.into(),
                Value::String(text) if text.len() >= TOKEN_BYTES && TOKEN_FIELD.is_match(&name) => {
                    value = MASK.into()
                }
                _ => self.value(&mut value),
            }
            self.text(&mut name);
            fields.insert(name, value);
        }
    }

    pub fn text(&self, text: &mut String) {
        // A pattern could match inside an image, and spoil it.
        let is_base64 =
            |data: &str| data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        if text.starts_with("data:")
            && text.split_once(";base64,").is_some_and(|(kind, data)| kind.len() < 100 && is_base64(data))
        {
            return;
        }
        self.mask(text);
        let Some(key) = &self.key else { return };
        let built_in =
            PERSONAL.iter().filter(|_| self.settings.pseudonyms).map(|(kind, pattern)| (*kind, pattern));
        let configured =
            self.settings.personal_patterns.iter().map(|(kind, Pattern(pattern))| (kind.as_str(), pattern));
        for (kind, pattern) in built_in.chain(configured) {
            replace(text, pattern, |found| {
                if kind != "card" || passes_luhn(found) { pseudonym(key, kind, found) } else { found.into() }
            });
        }
    }

    fn mask(&self, text: &mut String) {
        for credential in &self.credentials {
            if credential.find(text.as_bytes()).is_some() {
                *text = text.replace(&*String::from_utf8_lossy(credential.needle()), MASK);
            }
        }
        for pattern in [&*SECRETS]
            .into_iter()
            .chain(self.settings.secret_patterns.iter().map(|Pattern(pattern)| pattern))
        {
            replace(text, pattern, |_| MASK.into());
        }
    }

    /// Arguments stay valid JSON, and keep their spelling unless something in them is replaced.
    fn arguments(&self, arguments: &mut String) {
        let Ok(parsed) = serde_json::from_str::<Value>(arguments) else { return self.text(arguments) };
        let mut cleaned = parsed.clone();
        self.value(&mut cleaned);
        if cleaned != parsed {
            *arguments = cleaned.to_string();
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => self.fields(fields),
            Value::Number(number) if self.key.is_some() => {
                let mut text = number.to_string();
                self.text(&mut text);
                if text.contains('[') {
                    *value = text.into();
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Replaces the first group of each match, or the whole match if no group took part.
fn replace(text: &mut String, pattern: &Regex, with: impl Fn(&str) -> String) {
    if !pattern.is_match(text) {
        return;
    }
    let replaced = pattern.replace_all(text, |groups: &Captures| {
        let whole = groups.get_match();
        let part = groups.iter().skip(1).flatten().next().unwrap_or(whole);
        let replacement = if part.is_empty() { String::new() } else { with(part.as_str()) };
        [&text[whole.start()..part.start()], &replacement, &text[part.end()..whole.end()]].concat()
    });
    if let Cow::Owned(replaced) = replaced {
        *text = replaced;
    }
}

/// In letters only, so that no pattern for numbers matches inside it.
fn pseudonym(key: &Hmac<sha2::Sha256>, kind: &str, value: &str) -> String {
    let value = match kind {
        "email" => value.to_lowercase(),
        "card" | "phone" | "iban" => value.replace(|character: char| !character.is_alphanumeric(), ""),
        _ => value.into(),
    };
    let hash = key.clone().chain_update(kind).chain_update([0]).chain_update(value).finalize().into_bytes();
    format!("[{kind}:{}]", hash[..12].iter().map(|byte| char::from(b'a' + byte % 26)).collect::<String>())
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|digit| digit.to_digit(10));
    let sum: u32 = digits
        .zip([1, 2].into_iter().cycle())
        .map(|(digit, weight)| digit * weight / 10 + digit * weight % 10)
        .sum();
    sum.is_multiple_of(10)
}

#[cfg(test)]
mod tests;
