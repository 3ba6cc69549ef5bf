//! Looks through files as someone who had the disk would.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The files under a folder, but for build output. One that vanishes meanwhile is passed over.
pub fn files(folder: impl AsRef<Path>) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let read =
        |path: PathBuf| fs::read(&path).map_or_else(|_| files(&path), |bytes| vec![(path.clone(), bytes)]);
    paths.filter(|path| !path.ends_with("target")).flat_map(read).collect()
}

/// The files that hold `text`: raw, or in a zstd frame at any offset and depth.
pub fn holding(folder: impl AsRef<Path>, text: &str) -> Vec<PathBuf> {
    files(folder)
        .into_iter()
        .filter(|(_, bytes)| holds(bytes, text.as_bytes()))
        .map(|(path, _)| path)
        .collect()
}

fn holds(bytes: &[u8], text: &[u8]) -> bool {
    let unpacked = |start| {
        let mut content = Vec::new();
        // A frame that is cut short still gives its start.
        let _ = zstd::Decoder::with_buffer(&bytes[start..]).unwrap().single_frame().read_to_end(&mut content);
        content
    };
    let mut frames = bytes.windows(4).enumerate().filter(|(_, window)| *window == ZSTD_MAGIC);
    bytes.windows(text.len()).any(|window| window == text)
        || frames.any(|(start, _)| holds(&unpacked(start), text))
}
