//! Takes secrets out of what is stored, and swaps personal data for pseudonyms.

mod matching;
mod personal;
mod secrets;

use std::sync::Mutex;

use hmac::{Hmac, KeyInit, Mac};
use memchr::memmem::Finder;
use serde_json::{Map, Value};

use self::matching::replace;
use crate::config::{Pattern, Privacy, secret_in};
use crate::model::{Api, MASK, Message, PSEUDONYM_LETTERS};
use crate::store::{Result, Store};
use crate::sync::lock;

const KEY_NAME: &str = "pseudonyms";
const USER_KIND: &str = "user";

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
        *lock(&self.key) = None;
    }

    fn key(&self) -> Result<Hmac<sha2::Sha256>> {
        let mut key = lock(&self.key);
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
            Some(key) if self.settings.pseudonyms && !is_pseudonym(&user) => {
                return pseudonym(key, USER_KIND, &user);
            }
            _ => self.mask(&mut user),
        }
        user
    }

    pub fn messages(&self, messages: &mut [Message]) {
        for message in messages {
            // No pseudonym can be put into encrypted reasoning.
            if self.key.is_some() {
                message.unsign();
            }
            self.value(&mut message.content);
            self.fields(&mut message.other_fields);
            for call in &mut message.tool_calls {
                self.arguments(&mut call.function.arguments);
                call.extra_content.iter_mut().for_each(|content| self.value(content));
            }
        }
    }

    pub fn api(&self, mut api: Api) -> Api {
        api.headers.values_mut().chain([&mut api.path]).for_each(|text| self.mask(text));
        api
    }

    pub fn schemas(&self, tools: &mut [Value]) {
        tools.iter_mut().for_each(|tool| self.value(tool));
    }

    pub fn fields(&self, fields: &mut Map<String, Value>) {
        for (mut name, mut value) in std::mem::take(fields) {
            match &value {
                Value::String(text) if secrets::is_secret_field(&name, text) => value = MASK.into(),
                Value::Number(number) if secrets::is_secret_field(&name, &number.to_string()) => {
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
        for (kind, pattern, is_real) in personal::KINDS.iter().filter(|_| self.settings.pseudonyms) {
            replace(text, pattern, |found| is_real(found).then(|| pseudonym(key, kind, found.value)));
        }
        for (kind, Pattern(pattern)) in &self.settings.personal_patterns {
            replace(text, pattern, |found| Some(pseudonym(key, kind, found.value)));
        }
    }

    fn mask(&self, text: &mut String) {
        for credential in &self.credentials {
            if credential.find(text.as_bytes()).is_some() {
                *text = text.replace(&*String::from_utf8_lossy(credential.needle()), MASK);
            }
        }
        if secrets::ANY.is_match(text) {
            for (pattern, is_secret) in secrets::FORMS.iter() {
                replace(text, pattern, |found| is_secret(found).then(|| MASK.into()));
            }
        }
        for Pattern(pattern) in &self.settings.secret_patterns {
            replace(text, pattern, |_| Some(MASK.into()));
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

pub fn is_pseudonym(user: &str) -> bool {
    user.strip_prefix('[').and_then(|rest| rest.split_once(':')).is_some_and(|(kind, _)| kind == USER_KIND)
}

/// In letters only, so that no pattern for numbers matches inside it.
fn pseudonym(key: &Hmac<sha2::Sha256>, kind: &str, value: &str) -> String {
    let value = match kind {
        "email" => value.to_lowercase(),
        "card" | "phone" | "iban" => value.replace(|character: char| !character.is_alphanumeric(), ""),
        _ => value.into(),
    };
    let hash = key.clone().chain_update(kind).chain_update([0]).chain_update(value).finalize().into_bytes();
    format!(
        "[{kind}:{}]",
        hash[..PSEUDONYM_LETTERS].iter().map(|byte| char::from(b'a' + byte % 26)).collect::<String>()
    )
}

#[cfg(test)]
mod tests;
