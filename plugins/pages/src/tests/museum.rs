//! A museum's site and a browser on it, with the results of three kinds of browsing tool.

use serde_json::{Value, json};

const HALLS: [&str; 4] = ["Fossils", "Maps", "Coins", "Masks"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Only a snapshot shows the page, and each new document has new handles.
    Playwright,
    /// Only the state shows the page or its address.
    BrowserUse,
    /// Each action shows the page.
    WebArena,
}

pub const DIALECTS: [Dialect; 3] = [Dialect::Playwright, Dialect::BrowserUse, Dialect::WebArena];

pub struct Museum {
    dialect: Dialect,
    /// The last is the current address.
    history: Vec<String>,
    documents: usize,
    name: String,
    has_ticket: bool,
    pub lines: Vec<String>,
}

impl Museum {
    pub fn new(dialect: Dialect) -> Self {
        let lines = vec!["user: Look around.".into()];
        Self { dialect, history: Vec::new(), documents: 0, name: String::new(), has_ticket: false, lines }
    }

    fn address(&self) -> &str {
        self.history.last().unwrap()
    }

    /// Each element's role and name.
    fn elements(&self) -> Vec<(&str, String)> {
        let mut elements: Vec<_> = ["Home", "Guests", "Tickets"].map(|name| ("link", name.into())).into();
        match self.address().trim_start_matches("http://museum.test/") {
            "Home" => elements.extend(HALLS.map(|hall| ("link", hall.into()))),
            "Guests" => elements.extend([("textbox", "Name".into()), ("button", "Sign".into())]),
            "Tickets" if self.has_ticket => elements.push(("heading", "You have a ticket".into())),
            "Tickets" => elements.push(("button", "Buy".into())),
            other => elements.push((
                "heading",
                format!("Welcome, {}", other.trim_start_matches("signed?by=").replace('+', " ")),
            )),
        }
        elements
    }

    fn handle(&self, at: usize) -> Value {
        match (self.dialect, self.documents) {
            (Dialect::Playwright, 1) => format!("e{at}").into(),
            (Dialect::Playwright, count) => format!("f{}e{at}", count - 1).into(),
            _ => (at + 10).into(),
        }
    }

    fn page(&self) -> String {
        let (address, elements) = (self.address(), self.elements().into_iter().enumerate());
        let value = |role| if role == "textbox" { self.name.as_str() } else { "" };
        match self.dialect {
            Dialect::Playwright => elements.fold(
                format!("### Page\n- Page URL: {address}\n### Snapshot"),
                |page, (at, (role, name))| {
                    format!(
                        "{page}\n- {role} \"{name}\" [ref={}]: {}",
                        self.handle(at).as_str().unwrap(),
                        value(role)
                    )
                },
            ),
            Dialect::WebArena => elements.rfold(format!("URL: {address}"), |page, (at, (role, name))| {
                format!("\t[{}] {role} '{name}' {}\n{page}", self.handle(at), value(role))
            }),
            Dialect::BrowserUse => {
                let element = |(at, (role, name))| json!({"index": self.handle(at), "tag": if role == "link" { "a" } else { role }, "text": name});
                format!(
                    "{:#}",
                    json!({"url": address, "interactive_elements": elements.map(element).collect::<Value>()})
                )
            }
        }
    }

    /// The call that does this: `open PATH`, `back`, `look`, `click NAME` or `type TEXT`.
    pub fn call(&self, step: &str) -> String {
        let (verb, object) = step.split_once(' ').unwrap_or((step, ""));
        let (tools, argument) = match self.dialect {
            Dialect::Playwright => (
                [
                    "browser_navigate",
                    "browser_navigate_back",
                    "browser_snapshot",
                    "browser_click",
                    "browser_type",
                ],
                "target",
            ),
            Dialect::BrowserUse => (
                ["browser_navigate", "browser_go_back", "browser_get_state", "browser_click", "browser_type"],
                "index",
            ),
            Dialect::WebArena => (["goto", "go_back", "observe", "click", "type"], "id"),
        };
        let handle = |name| {
            self.handle(self.elements().iter().position(|it| it.1 == name).unwrap_or(50 + object.len()))
        };
        let remark = format!("the one after {} lines", self.lines.len());
        match verb {
            "open" => format!("{} {}", tools[0], json!({"url": format!("http://museum.test/{object}")})),
            "back" => format!("{} {{}}", tools[1]),
            "look" => format!("{} {{}}", tools[2]),
            "click" => format!("{} {}", tools[3], json!({argument: handle(object), "element": remark})),
            _ => format!("{} {}", tools[4], json!({argument: handle("Name"), "text": object})),
        }
    }

    /// Takes the step, and gives its result.
    pub fn take(&mut self, step: &str) -> String {
        let call = self.call(step);
        let result = self.run(step, &call.split_once(' ').unwrap().1.parse().unwrap());
        self.lines.extend([format!("call: {call}"), format!("tool: {result}")]);
        result
    }

    fn run(&mut self, step: &str, arguments: &Value) -> String {
        let (verb, object) = step.split_once(' ').unwrap_or((step, ""));
        let handle =
            ["target", "index", "id"].iter().find_map(|name| arguments.get(name)).map(Value::to_string);
        let (handle, documents) = (handle.unwrap_or_default().replace('"', ""), self.documents);
        match (verb, object) {
            ("look", _) => return self.page(),
            ("click", _) if !self.elements().iter().any(|it| it.1 == object) => {
                return format!("### Error\nRef {handle} not found in the current page snapshot.");
            }
            ("type", _) => self.name = object.into(),
            ("click", "Buy") => self.has_ticket = true,
            ("click", "Sign") => self.go(&format!("signed?by={}", self.name.replace(' ', "+"))),
            ("back", _) => {
                self.history.pop();
                (self.documents, self.name) = (documents + 1, String::new());
            }
            _ => self.go(object),
        }
        match self.dialect {
            Dialect::WebArena => self.page(),
            Dialect::Playwright if self.documents > documents => {
                format!("### Page\n- Page URL: {}", self.address())
            }
            _ if verb == "type" => format!("Typed '{object}' into element {handle}"),
            _ => format!("Did {verb} {handle}"),
        }
    }

    fn go(&mut self, path: &str) {
        self.history.push(format!("http://museum.test/{path}"));
        self.history.dedup();
        (self.documents, self.name) = (self.documents + 1, String::new());
    }

    /// What an agent might do next. It looks at the page after each thing that it does.
    pub fn random_step(&self, random: &mut fastrand::Rng) -> String {
        if self.history.is_empty() {
            return format!("open {}", ["Home", "Guests"][random.usize(..2)]);
        } else if self.lines.len() % 4 == 3 {
            return "look".into();
        }
        let mut elements = self.elements();
        elements.retain(|(role, name)| *role != "heading" && (name != "Sign" || !self.name.is_empty()));
        match (random.u8(..10), elements.swap_remove(random.usize(..elements.len()))) {
            (0, _) => format!("click {}", "x".repeat(random.usize(1..9))),
            (1, _) if self.history.len() > 1 => "back".into(),
            (2..6, _) if !self.name.is_empty() => "click Sign".into(),
            (2..8, _) | (_, ("textbox", _)) if self.address().ends_with("Guests") => {
                format!("type Guest n{}", random.u32(..))
            }
            (_, (_, name)) => format!("click {name}"),
        }
    }
}
