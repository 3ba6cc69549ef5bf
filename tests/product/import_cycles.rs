//! No files of one crate import each other in a circle. A name counts as imported from the file that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// The segments after `crate`.
type Module = Vec<String>;

#[derive(Default)]
struct File {
    /// The path that each `use` gives a name to, and those of its globs.
    names: BTreeMap<String, Vec<String>>,
    globs: Vec<Vec<String>>,
    defined: BTreeSet<String>,
    /// All that it needs. What it only passes on with `pub use` is not among them.
    needed: Vec<Vec<String>>,
}

struct Crate(BTreeMap<Module, File>);

struct Patterns {
    not_code: Regex,
    import: Regex,
    definition: Regex,
    path: Regex,
}

impl Patterns {
    fn new() -> Self {
        let pattern = |text| Regex::new(text).unwrap();
        Self {
            not_code: pattern(r#"//[^\n]*|'\\?"'|"(?:\\(?s:.)|[^"\\])*""#),
            import: pattern(r"\b(pub(?:\([a-z]+\))? )?use ([^;<]+);"),
            definition: pattern(
                r"(?m)^(?:pub\S* )?(?:async )?(?:struct|enum|fn|const|static|type|trait) (\w+)",
            ),
            path: pattern(r"\w+(?:::\w+)+"),
        }
    }

    fn parse(&self, source: &str) -> File {
        let code = self.not_code.replace_all(source.split("mod tests {").next().unwrap(), "");
        let mut file = File::default();
        for import in self.import.captures_iter(&code) {
            for (name, path) in expand(&import[2], &[]) {
                file.needed.extend(import.get(1).is_none().then(|| path.clone()));
                match name.as_str() {
                    "*" => file.globs.push(path),
                    _ => drop(file.names.insert(name, path)),
                }
            }
        }
        let body = self.import.replace_all(&code, "");
        file.defined = self.definition.captures_iter(&body).map(|it| it[1].into()).collect();
        file.needed
            .extend(self.path.find_iter(&body).map(|it| it.as_str().split("::").map(Into::into).collect()));
        file
    }
}

/// Each name that a tree of imports brings in, with its whole path.
fn expand(tree: &str, prefix: &[String]) -> Vec<(String, Vec<String>)> {
    let (head, group) =
        tree.split_once('{').map_or((tree, None), |(head, rest)| (head, Some(rest.trim_end())));
    let (head, alias) =
        head.split_once(" as ").map_or((head, None), |(head, alias)| (head, Some(alias.trim())));
    let segments = head.split("::").map(str::trim).filter(|it| !["", "self", "*"].contains(it));
    let path: Vec<String> = prefix.iter().cloned().chain(segments.map(Into::into)).collect();
    let Some(group) = group else {
        let name = if head.trim().ends_with('*') { "*" } else { alias.unwrap_or(path.last().unwrap()) };
        return vec![(name.into(), path)];
    };
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    let items = group[..group.len() - 1].split(is_separator).filter(|item| !item.trim().is_empty());
    items.flat_map(|item| expand(item, &path)).collect()
}

impl Crate {
    /// From each file's path under `src`, and its text.
    fn new(sources: impl IntoIterator<Item = (String, String)>) -> Self {
        let patterns = Patterns::new();
        let module = |path: &str| -> Module {
            let segments = path.trim_end_matches(".rs").split('/');
            segments.filter(|it| !["mod", "lib"].contains(it)).map(Into::into).collect()
        };
        let files = sources.into_iter().map(|(path, source)| (module(&path), patterns.parse(&source)));
        Self(files.filter(|(module, _)| !module.iter().any(|it| it.ends_with("tests"))).collect())
    }

    /// The file in which a path ends, when it is written in `from`. None if that is not of this crate.
    fn resolve(&self, from: &[String], path: &[String], is_inside: bool) -> Option<Module> {
        let Some((first, rest)) = path.split_first() else { return Some(from.into()) };
        let child = [from, std::slice::from_ref(first)].concat();
        let file = self.0.get(from)?;
        match first.as_str() {
            "crate" => self.resolve(&[], rest, true),
            "super" => self.resolve(from.split_last()?.1, rest, true),
            _ if self.0.contains_key(&child) && !(rest.is_empty() && file.names.contains_key(first)) => {
                self.resolve(&child, rest, true)
            }
            _ if let Some(named) =
                file.names.get(first).filter(|named| named[0] != *first || named.len() > 1) =>
            {
                let whole = [named, rest].concat();
                match named[0] == *first {
                    true => self.0.contains_key(&child).then(|| self.resolve(&child, &whole[1..], true))?,
                    false => self.resolve(from, &whole, false),
                }
            }
            _ if !is_inside => None,
            _ => {
                let globbed = file.globs.iter().filter_map(|glob| self.resolve(from, glob, false));
                let mut defining = globbed.filter(|module| self.0[module].defined.contains(first));
                Some(defining.next().unwrap_or(from.into()))
            }
        }
    }

    /// For each file that is in a circle, the files of that circle which it imports.
    fn circles(&self) -> BTreeMap<String, Vec<String>> {
        let imports_of = |(module, file): (&Module, &File)| {
            let targets = file.needed.iter().filter_map(|path| self.resolve(module, path, false));
            (module.join("/"), targets.filter(|it| it != module).map(|it| it.join("/")).collect())
        };
        let imports: BTreeMap<String, BTreeSet<String>> = self.0.iter().map(imports_of).collect();
        let reaches = |from: &String, goal: &String| {
            let mut seen = BTreeSet::from([from]);
            let mut waiting = vec![from];
            while let Some(next) = waiting.pop() {
                waiting.extend(imports[next].iter().filter(|it| seen.insert(it)));
            }
            seen.contains(goal)
        };
        let in_circle = |(file, targets): (&String, &BTreeSet<String>)| {
            let back: Vec<_> = targets.iter().filter(|target| reaches(target, file)).cloned().collect();
            (!back.is_empty()).then(|| (file.clone(), back))
        };
        imports.iter().filter_map(in_circle).collect()
    }
}

fn sources(root: &Path, folder: &Path) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => sources(root, &path),
        path if path.extension().is_some_and(|it| it == "rs") => {
            vec![(
                path.strip_prefix(root).unwrap().to_str().unwrap().into(),
                fs::read_to_string(&path).unwrap(),
            )]
        }
        _ => Vec::new(),
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let plugins = ["plugins", "plugins/lib"].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let plugins = plugins.map(|entry| entry.unwrap().path().join("src")).filter(|folder| folder.is_dir());
    let mut faults = String::new();
    for root in plugins.chain(["src".into()]) {
        for (file, others) in Crate::new(sources(&root, &root)).circles() {
            faults += &format!("{}/{file} imports {}\n", root.display(), others.join(", "));
        }
    }
    assert!(faults.is_empty(), "move what these files share into a file of its own:\n{faults}");
}

#[test]
fn a_circle_is_seen_however_it_is_written() {
    let circles = |facade: &str, left: &str| {
        let right = "use super::left::Left;\npub struct Right;";
        let files = [("lib.rs", "mod a;"), ("a/mod.rs", facade), ("a/left.rs", left), ("a/right.rs", right)];
        Vec::from_iter(Crate::new(files.map(|(path, text)| (path.into(), text.into()))).circles().into_keys())
    };
    for (facade, left) in [
        ("", "use super::right::Right;"),
        ("", "use crate::a::{self, right::{Right as Other}};"),
        ("", "fn f() { crate::a::right::Right; }"),
        ("pub use right::Right;", "use super::Right;"),
        ("pub use right::*;", "use super::{Right};"),
        ("pub use right::Right;", "use crate::a;\nfn f() { a::Right; }"),
    ] {
        assert_eq!(circles(facade, left), ["a/left", "a/right"], "{left}");
    }
    assert_eq!(circles("pub struct Top;\nfn f() { left::g() }", "use super::Top;"), ["a", "a/left"]);
    for left in ["use super::Top;", "// use super::Right;", "mod tests { use super::super::Right; }"] {
        assert!(circles("pub use right::Right;\npub struct Top;", left).is_empty(), "{left}");
    }
}
