//! The text files in a folder that the config names.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::config::Documents;

/// Of any kind, so that a wrong folder such as `/` is not walked to its end.
const MOST_ENTRIES: usize = 200_000;

/// Why a file is no source.
#[derive(Debug, thiserror::Error)]
pub(super) enum Skip {
    #[error("its extension is not in `extensions`")]
    OtherKind,
    #[error("it is past `max_files`")]
    TooMany,
    #[error("it is over `max_file_kib`")]
    TooLarge,
    #[error("it is binary, or not saved as UTF-8")]
    NotText,
    #[error("it is a link that leads out of the folder")]
    Outside,
    #[error("it cannot be read ({})", .0.kind())]
    Unreadable(#[from] io::Error),
}

/// A path from the folder, and where its content really is.
pub(super) type Found = (String, Result<PathBuf, Skip>);

/// Hidden files are left out. A file that links also lead to is found once, under its own name if it has one.
pub(super) fn find(table: &Documents) -> anyhow::Result<Vec<Found>> {
    let unreadable = || format!("cannot read the folder {}", table.folder.display());
    let root = table.folder.canonicalize().with_context(unreadable)?;
    let mut waiting = VecDeque::from(entries(&root).with_context(unreadable)?);
    let mut links = VecDeque::new();
    let mut found = Vec::new();
    let mut seen = BTreeSet::from([root.clone()]);
    let mut room = table.max_files.get();
    while let Some(path) = waiting.pop_front().or_else(|| links.pop_front()) {
        if path.is_symlink() && !waiting.is_empty() {
            links.push_back(path);
            continue;
        }
        ensure!(
            seen.len() + waiting.len() <= MOST_ENTRIES,
            "{} has over {MOST_ENTRIES} entries",
            root.display()
        );
        let file = match path.canonicalize() {
            Err(error) => Err(error.into()),
            Ok(real) if !real.starts_with(&root) => Err(Skip::Outside),
            Ok(real) if !seen.insert(real.clone()) => continue,
            Ok(real) if real.is_dir() => match entries(&path) {
                Ok(inner) => {
                    waiting.extend(inner);
                    continue;
                }
                Err(error) => Err(error.into()),
            },
            Ok(_) if !table.reads(&path) => Err(Skip::OtherKind),
            // Opening a named pipe would wait for a writer.
            Ok(real) if !real.is_file() => Err(Skip::NotText),
            Ok(_) if room == 0 => Err(Skip::TooMany),
            Ok(real) => Ok(real),
        };
        room -= usize::from(file.is_ok());
        found.push((path.strip_prefix(&root)?.to_string_lossy().into(), file));
    }
    Ok(found)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

/// The same text, whichever system saved it.
pub(super) fn read(table: &Documents, path: &Path) -> Result<String, Skip> {
    let most = (table.max_file_kib.get() as u64).saturating_mul(1024);
    let mut bytes = Vec::new();
    if File::open(path)?.take(most.saturating_add(1)).read_to_end(&mut bytes)? as u64 > most {
        return Err(Skip::TooLarge);
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(Skip::NotText)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
