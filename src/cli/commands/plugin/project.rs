//! A plugin's folder, as its `plugin.toml` describes it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;

use crate::config::check_plugin_name;

const MANIFEST: &str = "plugin.toml";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
    Js,
    C,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    pub name: String,
    pub language: Language,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Project {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let manifest = folder.join(MANIFEST);
        let text = fs::read_to_string(&manifest).with_context(|| {
            format!("cannot read {}; name a folder that `outrigger plugin new` made", manifest.display())
        })?;
        let project: Self = toml::from_str(&text).with_context(|| format!("in {}", manifest.display()))?;
        check_plugin_name(&project.name).map_err(|fault| anyhow!("in {}: {fault}", manifest.display()))?;
        Ok(Self { folder: folder.into(), ..project })
    }

    /// Where `plugin build` puts the component.
    pub fn component(&self) -> PathBuf {
        self.folder.join("build").join(format!("{}.wasm", self.name))
    }
}

/// The path as one word of a shell command, for the user to paste.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into() };
    if text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character)) {
        return text;
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_manifest_is_named_with_its_fault() {
        let folder = tempfile::tempdir().unwrap();
        let fault = || format!("{:#}", Project::open(folder.path()).unwrap_err());
        assert!(fault().contains("outrigger plugin new"));
        for (manifest, expected) in [
            ("name = '../up'\nlanguage = 'c'", "lower-case letters"),
            ("name = ''\nlanguage = 'c'", "1 to 64"),
            ("name = 'a'\nlanguage = 'go'", "unknown variant `go`"),
            ("name = 'a'\nlanguage = 'c'\nfolder = '/'", "unknown field `folder`"),
        ] {
            fs::write(folder.path().join(MANIFEST), manifest).unwrap();
            assert!(fault().contains(expected) && fault().contains(MANIFEST), "{}", fault());
        }
    }

    #[test]
    fn a_path_stays_one_word() {
        for (path, word) in [("a/b-c", "a/b-c"), ("-x", "./-x"), ("it's $5", r"'it'\''s $5'")] {
            assert_eq!(shell_word(Path::new(path)), word);
        }
    }
}
