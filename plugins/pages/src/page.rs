//! Reads a page out of a tool's result, in the forms that browsing tools give.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

const PLAYWRIGHT_REF: &str = "[ref=";
const LONGEST_HANDLE_BYTES: usize = 16;
const LONGEST_LABEL_BYTES: usize = 200;
const LONGEST_ADDRESS_BYTES: usize = 2048;

/// Each element by its handle: the number or code by which an action names it.
pub type Elements = BTreeMap<String, Element>;

#[derive(Clone)]
pub struct Element {
    /// What it is and says, and which of its like it is. Unlike its handle, that is the same on each visit.
    pub label: String,
    pub is_link: bool,
}

/// From a line such as `- Page URL: ...`, or a JSON object's `url`.
pub fn address(text: &str) -> Option<String> {
    let in_json = json(text).and_then(|page| Some(page.get("url")?.as_str()?.to_owned()));
    let in_line = |line: &str| Some(line.split_once("URL: ")?.1.split_whitespace().next()?.to_owned());
    let address = in_json.or_else(|| text.lines().filter(|line| handle(line).is_none()).find_map(in_line));
    address.filter(|address| address.contains(':') && address.len() <= LONGEST_ADDRESS_BYTES)
}

/// From lines such as `- link "Home" [ref=e3]` and `[12] link 'Home'`, or JSON objects with an `index`.
pub fn elements(text: &str) -> Elements {
    let found: Vec<_> = match json(text) {
        Some(page) => {
            let lists = page.as_object().into_iter().flatten().filter_map(|(_, it)| it.as_array());
            lists.flatten().filter_map(in_object).collect()
        }
        None => text.lines().filter_map(in_line).collect(),
    };
    let mut counts = BTreeMap::new();
    let numbered = found.into_iter().map(|(handle, mut element)| {
        element.label.truncate(element.label.floor_char_boundary(LONGEST_LABEL_BYTES));
        let count = counts.entry(element.label.clone()).and_modify(|count| *count += 1).or_insert(1);
        (handle, Element { label: format!("{} #{count}", element.label), ..element })
    });
    numbered.collect()
}

fn json(text: &str) -> Option<Value> {
    serde_json::from_str(Some(text).filter(|text| text.starts_with('{'))?).ok()
}

fn in_object(object: &Value) -> Option<(String, Element)> {
    let mut fields = object.as_object()?.clone();
    let handle = fields.remove("index")?.as_u64()?.to_string();
    fields.remove("value");
    Some((handle, Element { label: Value::from(fields).to_string(), is_link: object["tag"] == "a" }))
}

/// The label ends with the element's quoted name, since its focus and its value come after that.
fn in_line(line: &str) -> Option<(String, Element)> {
    let at = handle(line)?;
    let label = line[..at.start].strip_suffix(PLAYWRIGHT_REF).unwrap_or(&line[at.end + 1..]);
    let label = label.trim_start_matches([' ', '\t', '-']).trim_end();
    let name_end = label.find(['"', '\'']).and_then(|open| Some(label.rfind(&label[open..=open])? + 1));
    let is_markup = label.starts_with('<');
    let label = name_end.filter(|_| !is_markup).map_or(label, |end| &label[..end]);
    let is_link = ["link", "<a ", "<a>"].iter().any(|start| label.starts_with(start));
    Some((line[at].into(), Element { label: label.replace(" [active]", ""), is_link }))
}

/// Where the line has its element's handle.
fn handle(line: &str) -> Option<Range<usize>> {
    let start = match line.find(PLAYWRIGHT_REF) {
        Some(at) => at + PLAYWRIGHT_REF.len(),
        None => line.len() - line.trim_start_matches([' ', '\t', '*']).strip_prefix('[')?.len(),
    };
    let end = start + line[start..].find(']')?;
    is_handle(&line[start..end]).then_some(start..end)
}

pub fn is_handle(text: &str) -> bool {
    text.len() <= LONGEST_HANDLE_BYTES
        && text.ends_with(|letter: char| letter.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Without what differs between two visits to one page: handles and timestamps.
pub fn essence(text: &str) -> String {
    let mut essence = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let at = handle(line).or_else(|| timestamp(line)).unwrap_or_default();
        essence.extend([&line[..at.start], &line[at.end..]]);
    }
    essence
}

fn timestamp(line: &str) -> Option<Range<usize>> {
    const FORM: &[u8] = b"0000-00-00T00";
    let fits = |(byte, form): (&u8, &u8)| byte == form || *form == b'0' && byte.is_ascii_digit();
    let start = line.as_bytes().windows(FORM.len()).position(|it| it.iter().zip(FORM).all(fits))?;
    let length =
        line[start..].bytes().take_while(|byte| byte.is_ascii_digit() || b"-:.TZ".contains(byte)).count();
    Some(start..start + length)
}

/// Playwright numbers the documents that a tab loads, and starts each handle with that: `e1`, then `f1e1`.
pub fn document(text: &str) -> Option<u32> {
    let (prefix, _) = text.split_once(PLAYWRIGHT_REF)?.1.split_once('e')?;
    if prefix.is_empty() { Some(0) } else { prefix.strip_prefix('f')?.parse().ok() }
}

pub fn as_document(text: &str, number: u32) -> String {
    let start = |number| {
        if number == 0 { format!("{PLAYWRIGHT_REF}e") } else { format!("{PLAYWRIGHT_REF}f{number}e") }
    };
    document(text).map_or_else(|| text.into(), |old| text.replace(&start(old), &start(number)))
}
