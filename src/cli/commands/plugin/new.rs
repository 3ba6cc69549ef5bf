//! `plugin new`: a working miner, with all that it needs to build outside this repository.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};

use super::project::{Language, shell_word};
use crate::cli::output::show;
use crate::embedded;

const CONTRACT: &str = "wit/since_v0.1.0/";
/// A file with this ending has blanks to fill, or a name that git or cargo would act on.
const FORM: &str = ".in";
const LONGEST_NAME: usize = 64;

pub fn create(folder: &Path, language: Language) -> anyhow::Result<()> {
    let name = write(folder, language)?;
    let folder = shell_word(folder);
    show::line(&format!(
        "Made the plugin {name}. Its code is in src/. Next:\n  outrigger plugin build {folder}\n  outrigger plugin test {folder}"
    ))
}

/// Gives the plugin's name.
fn write(folder: &Path, language: Language) -> anyhow::Result<String> {
    let unusable = || format!("cannot write to the folder {}; name another", folder.display());
    fs::create_dir_all(folder).with_context(unusable)?;
    let is_empty = fs::read_dir(folder).with_context(unusable)?.next().is_none();
    ensure!(is_empty, "{} is not empty; name a new or empty folder", folder.display());
    let full_path = folder.canonicalize().with_context(unusable)?;
    let name = name_for(&full_path.file_name().unwrap_or_default().to_string_lossy());

    for (source, content) in embedded::templates() {
        let moved = |(from, to): &(&str, &str)| Some(format!("{to}{}", source.strip_prefix(from)?));
        let Some(path) = places(language).iter().find_map(moved) else { continue };
        let (path, content) = match path.strip_suffix(FORM) {
            Some(path) => (folder.join(path), content.replace("{{name}}", &name)),
            None => (folder.join(path), content.into()),
        };
        fs::create_dir_all(path.with_file_name("")).with_context(unusable)?;
        fs::write(path, content).with_context(unusable)?;
    }
    Ok(name)
}

/// Where a path starts in the repository, and where it starts in the plugin's folder.
fn places(language: Language) -> Vec<(&'static str, &'static str)> {
    let with_own_world = |template| {
        vec![(template, ""), ("templates/world.wit", "wit/world.wit"), (CONTRACT, "wit/deps/outrigger/")]
    };
    match language {
        Language::Rust => {
            vec![("templates/rust/", ""), (CONTRACT, "outrigger-sdk/wit/"), ("rustfmt.toml", "rustfmt.toml")]
        }
        Language::Python => with_own_world("templates/python/"),
        Language::Js => with_own_world("templates/js/"),
        Language::C => with_own_world("templates/c/"),
    }
}

fn name_for(folder_name: &str) -> String {
    let words = folder_name.split(|character: char| !character.is_ascii_alphanumeric());
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(LONGEST_NAME);
    if name.is_empty() { "miner".into() } else { name.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::super::project::Project;
    use super::*;

    #[test]
    fn any_folder_gives_a_valid_name() {
        let long = "a".repeat(LONGEST_NAME - 1);
        for (folder, name) in
            [("My  Miner_2!", "my-miner-2"), (".x", "x"), ("挖掘", "miner"), (&format!("{long} b"), &long)]
        {
            assert_eq!(name_for(folder), name);
        }
    }

    #[test]
    fn each_language_gives_a_project_and_overwrites_none() {
        for language in Language::value_variants() {
            let parent = tempfile::tempdir().unwrap();
            let folder = parent.path().join("new/Odd Name");
            write(&folder, *language).unwrap();
            let project = Project::open(&folder).unwrap();
            assert_eq!((project.name.as_str(), project.language), ("odd-name", *language));
            assert!(write(&folder, *language).unwrap_err().to_string().contains("is not empty"));
        }
    }
}
