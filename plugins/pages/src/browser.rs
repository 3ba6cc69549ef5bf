//! Where the browser stands, as the conversation shows it.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use outrigger_plugin::{Episode, Message};
use serde_json::{Map, json};

use crate::action::{Action, Kind};
use crate::page::{self, Elements};
use crate::template::{self, Fillings};

/// How many of the texts typed last may be carried into a result.
const MOST_TYPED: usize = 8;
const LONGEST_TYPED_BYTES: usize = 1024;
/// How many different cases must agree before a result is given in one that no trace had.
const FEWEST_CASES: usize = 3;

#[derive(Default)]
pub struct Browser {
    place: Place,
    history: Vec<Place>,
    /// None until the page is shown.
    pub elements: Option<Elements>,
    /// How many documents the tab had loaded before this one.
    pub document: Option<u32>,
    typed: Fillings,
    /// A digest of all the work on any page, which the site may remember.
    work: u64,
}

#[derive(Clone, Default)]
struct Place {
    address: String,
    /// Whether a link led here and no result has shown the address yet. `address` then describes the link.
    is_unnamed: bool,
    /// Digests of the work done here, with and without what was typed.
    exact: u64,
    general: u64,
}

/// What a step's result is filed under.
pub struct Key {
    pub digest: u64,
    /// Tells apart the cases that share the digest.
    pub case: u64,
    pub fewest_cases: usize,
    /// Whether it holds whatever was typed.
    pub is_general: bool,
    /// Whether it holds only for a result that shows no page.
    pub is_pageless: bool,
}

/// An action where it was taken.
pub struct Step {
    /// The narrowest first.
    pub keys: Vec<Key>,
    pub typed: Fillings,
    pub handle: Option<String>,
}

/// Each browsing step with its result, and the browser after them.
pub fn follow<'a>(episode: &'a Episode, tools: &BTreeSet<String>) -> (Vec<(Step, &'a Message)>, Browser) {
    let (mut steps, mut browser) = (Vec::new(), Browser::default());
    for made in episode_reader::steps(episode).into_iter().filter(|made| tools.contains(&made.call.name)) {
        let Some(result) = made.result else { continue };
        match Action::of(made.call, browser.elements.as_ref()) {
            Some(action) => {
                let is_own = episode.replies.is_empty() || episode.replies.binary_search(&made.turn).is_ok();
                steps.extend(is_own.then(|| (browser.step(&action), result)));
                if made.failure.is_none() || page::address(&result.text).is_some() {
                    browser.take(&action, &result.text);
                }
            }
            None => browser.stray(&made.call.arguments, &result.text),
        }
        browser.see(&result.text);
    }
    (steps, browser)
}

impl Browser {
    pub fn step(&self, action: &Action) -> Step {
        let typed = self.typed_with(action);
        Step { keys: self.keys(action, &typed), typed, handle: action.handle.clone() }
    }

    fn keys(&self, Action { kind, form, typed: text, .. }: &Action, typed: &Fillings) -> Vec<Key> {
        let narrow = |digest| Key { digest, case: 0, fewest_cases: 1, is_general: false, is_pageless: false };
        let nowhere = Place::default();
        let place = match kind {
            Kind::Miss => return vec![narrow(digest(("miss", form))), narrow(digest("miss"))],
            Kind::Open => &nowhere,
            Kind::Back => self.history.last().unwrap_or(&nowhere),
            _ => &self.place,
        };
        let exact = digest((&place.address, place.exact, form, text));
        let wide =
            |digest, case| Key { case, fewest_cases: FEWEST_CASES, is_general: true, ..narrow(digest) };
        let address = template::blank(&place.address, typed);
        let mut keys = vec![
            narrow(digest((exact, self.work))),
            narrow(exact),
            wide(digest(("typed", &address, place.general, form)), exact),
        ];
        match kind {
            // A link leads to one place whatever was done beside it, and often from any page.
            Kind::Follow => keys.extend([
                Key { fewest_cases: 1, ..wide(digest(("link", &address, form)), exact) },
                wide(digest(("link", form)), digest(&address)),
            ]),
            // But a form that was filled in otherwise may be answered otherwise.
            Kind::Work => {
                keys.push(Key { is_pageless: true, ..wide(digest(("work", &address, form)), exact) })
            }
            _ => {}
        }
        keys
    }

    /// Moves as an action with this result does.
    pub fn take(&mut self, action: &Action, result: &str) {
        let shown = page::address(result);
        match action.kind {
            Kind::Miss => {}
            Kind::Open | Kind::Follow => {
                let address = shown.or_else(|| action.address.clone());
                let is_unnamed = address.is_none();
                let address =
                    address.unwrap_or_else(|| format!("{} > {:x}", self.place.address, digest(&action.form)));
                self.load(Place { address, is_unnamed, ..Place::default() });
            }
            Kind::Back => {
                let place = self.history.pop().unwrap_or_default();
                let place = match shown.filter(|address| *address != place.address) {
                    Some(address) => Place { address, ..Place::default() },
                    None => place,
                };
                self.replace(place);
                // A browser may or may not restore what was done there.
                if self.place.exact != 0 {
                    self.place.note(action);
                }
            }
            Kind::Look => self.learn_address(shown),
            Kind::Work => {
                self.typed = self.typed_with(action);
                self.work = digest((self.work, &self.place.address, &action.form, &action.typed));
                self.place.note(action);
                self.learn_address(shown);
            }
        }
    }

    pub fn see(&mut self, result: &str) {
        let elements = page::elements(result);
        if !elements.is_empty() {
            self.elements = Some(elements);
            self.document = page::document(result).or(self.document);
        }
    }

    /// After an action that could not be read, the place is like no other until the browser moves on.
    fn stray(&mut self, arguments: &str, result: &str) {
        self.place.exact = digest((self.place.exact, arguments));
        self.place.general = self.place.exact;
        self.learn_address(page::address(result));
    }

    fn learn_address(&mut self, shown: Option<String>) {
        match shown.filter(|address| *address != self.place.address) {
            Some(address) if self.place.is_unnamed => {
                self.place = Place { address, is_unnamed: false, ..self.place }
            }
            Some(address) => self.load(Place { address, ..Place::default() }),
            None => {}
        }
    }

    fn load(&mut self, place: Place) {
        if place.address != self.place.address && !self.place.address.is_empty() {
            self.history.push(self.place.clone());
        }
        self.replace(place);
    }

    fn replace(&mut self, place: Place) {
        (self.place, self.elements) = (place, None);
        self.document = Some(self.document.map_or(0, |number| number.saturating_add(1)));
    }

    fn typed_with(&self, action: &Action) -> Fillings {
        let mut typed = self.typed.clone();
        typed.retain(|(label, _)| action.typed.as_ref().is_none_or(|(other, _)| other != label));
        typed.extend(action.typed.clone().filter(|(_, text)| text.len() <= LONGEST_TYPED_BYTES));
        typed.split_off(typed.len().saturating_sub(MOST_TYPED))
    }

    /// As JSON: the address, if a result has shown it, and what was typed into each element.
    pub fn state(&self) -> String {
        let typed: Map<_, _> =
            self.typed.iter().map(|(label, text)| (label.clone(), text.as_str().into())).collect();
        json!({"address": (!self.place.is_unnamed).then_some(&self.place.address), "typed": typed})
            .to_string()
    }
}

impl Place {
    fn note(&mut self, action: &Action) {
        self.exact = digest((self.exact, &action.form, &action.typed));
        self.general = digest((self.general, &action.form));
    }
}

impl Step {
    /// What may fill blanks in its result. A page has handles of its own, so only other results quote one.
    pub fn fillings(&self, is_general: bool, is_page: bool) -> Fillings {
        let typed = self.typed.iter().filter(|_| is_general).cloned();
        typed.chain(self.handle.clone().filter(|_| !is_page).map(|handle| (String::new(), handle))).collect()
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
