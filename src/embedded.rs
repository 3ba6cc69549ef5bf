//! The files that travel inside the binary.
//!
//! rust-embed walks all of a `folder` before it filters. So no folder here is a project's root, where a
//! `target` or a `.venv` may be, and the files of such a root are named one by one. The filters leave out what
//! tools put among the sources.
//!
//! `cargo package` leaves out any folder with a manifest, as `plugins/` has. So the components and the SDK
//! are reached through symbolic links, in `components` and `templates/rust/outrigger-sdk/`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rust_embed::Embed;

/// The text of each file, by its path in the repository.
pub type Files = BTreeMap<String, &'static str>;

macro_rules! named_files {
    ($($path:literal),*) => {
        Files::from([$(($path.to_owned(), include_str!(concat!("../", $path)))),*])
    };
}

#[derive(Embed)]
#[folder = "pages"]
#[include = "*.{css,html,js,svg}"]
struct Pages;

#[derive(Embed)]
#[folder = "trainer/outrigger_trainer"]
#[prefix = "trainer/outrigger_trainer/"]
#[include = "*.{jinja,json,py,sql,toml,txt}"]
#[exclude = "**/.*"]
struct Trainer;

#[derive(Embed)]
#[folder = "examples/support-desk/support_desk"]
#[prefix = "examples/support-desk/support_desk/"]
#[include = "*.{jinja,json,py,sql,toml,txt}"]
#[exclude = "**/.*"]
struct Example;

#[derive(Embed)]
#[folder = "templates"]
#[prefix = "templates/"]
#[include = "*.{c,in,js,json,mjs,py,rs,toml,wit}"]
struct Templates;

#[derive(Embed)]
#[folder = "wit"]
#[prefix = "wit/"]
#[include = "*.wit"]
struct Contract;

#[derive(Embed)]
#[folder = "taskset/outrigger_tasks"]
#[prefix = "taskset/outrigger_tasks/"]
#[include = "*.py"]
struct Taskset;

/// A file of the review pages, by its name.
pub fn page(name: &str) -> Option<&'static str> {
    text::<Pages>(name)
}

/// What `learn` and `demo` run.
pub fn python() -> Files {
    let mut files = named_files!("trainer/requirements.txt", "examples/support-desk/requirements.txt");
    files.extend(all::<Trainer>());
    files.extend(all::<Example>());
    files
}

/// What `plugin new` writes, for all languages.
pub fn templates() -> Files {
    let mut files = named_files!("rustfmt.toml");
    files.extend(all::<Templates>());
    files.extend(all::<Contract>());
    files
}

/// What `export --as verifiers` writes.
pub fn taskset() -> Files {
    let mut files = named_files!("taskset/pyproject.toml", "taskset/rl.toml.in");
    files.extend(all::<Taskset>());
    files
}

fn all<Folder: Embed>() -> impl Iterator<Item = (String, &'static str)> {
    Folder::iter().filter_map(|path| Some((path.to_string(), text::<Folder>(&path)?)))
}

fn text<Folder: Embed>(path: &str) -> Option<&'static str> {
    let Cow::Borrowed(bytes) = Folder::get(path)?.data else {
        unreachable!("with `debug-embed`, no build reads these from the disk");
    };
    Some(str::from_utf8(bytes).expect("the embedded files are UTF-8"))
}
