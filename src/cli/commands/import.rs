//! `outrigger import`: sends a log in pieces, so that its size does not matter.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Context;

use crate::api::IMPORT_LIMIT_BYTES;
use crate::cli::client::Client;
use crate::cli::output::{progress, show};
use crate::record::Imported;

const PIECE_BYTES: usize = 4 << 20;
const LINE_LIMIT_BYTES: usize = IMPORT_LIMIT_BYTES / 2;

pub async fn run(client: &Client, path: &Path, agent: &str, outcome: Option<&str>) -> anyhow::Result<()> {
    let Sent { episodes, calls, already_there, labelled, refused } =
        send(client, path, agent, outcome).await?;
    show::line(&format!(
        "added {episodes} chats and {calls} single calls; {already_there} were there already"
    ))?;
    if let Some(field) = outcome {
        show::line(&format!("{labelled} chats have a label"))?;
        anyhow::ensure!(
            labelled > 0 || refused > 0,
            "no line with `messages` has the field `{field}`; check its name, and import the file again"
        );
    }
    anyhow::ensure!(
        refused == 0,
        "{refused} lines or spans were left out; mend them and import the file again"
    );
    Ok(())
}

pub struct Sent {
    episodes: usize,
    calls: usize,
    already_there: usize,
    labelled: usize,
    pub refused: usize,
}

/// It says why of each line that is refused.
pub async fn send(client: &Client, path: &Path, agent: &str, outcome: Option<&str>) -> anyhow::Result<Sent> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let bar = progress::of_bytes("importing", file.metadata()?.len());
    let mut log = BufReader::new(bar.wrap_read(file));
    let mut episodes = 0;
    let mut calls = 0;
    let mut already_there = 0;
    let mut labelled = 0;
    let mut refused = 0;
    let mut line = 1;
    while !log.fill_buf().with_context(unreadable)?.is_empty() {
        let first_line = line;
        let mut piece = Vec::new();
        let mut faults = Vec::new();
        while piece.len() < PIECE_BYTES && !log.fill_buf().with_context(unreadable)?.is_empty() {
            if !read_line(&mut log, &mut piece).with_context(unreadable)? {
                faults.push(format!(
                    "line {line}: it is over {} MiB; put one episode on each line",
                    LINE_LIMIT_BYTES >> 20
                ));
            }
            line += 1;
        }
        let imported: Imported = client
            .send(
                client
                    .post("import")
                    .query(&[("first_line", first_line)])
                    .query(&[("agent", Some(agent)), ("outcome", outcome)])
                    .body(piece),
            )
            .await?;
        episodes += imported.episodes;
        calls += imported.calls;
        already_there += imported.already_there;
        labelled += imported.labelled;
        for fault in imported.refused.iter().chain(&faults) {
            refused += 1;
            bar.suspend(|| show::aside(&format!("{}: {fault}", path.display())));
        }
    }
    Ok(Sent { episodes, calls, already_there, labelled, refused })
}

/// Appends the next line. One that is too long gives false, and a blank line that keeps the numbering.
fn read_line(log: &mut impl BufRead, piece: &mut Vec<u8>) -> std::io::Result<bool> {
    let start = piece.len();
    if log.by_ref().take(LINE_LIMIT_BYTES as u64 + 1).read_until(b'\n', piece)? <= LINE_LIMIT_BYTES {
        return Ok(true);
    }
    if !piece.ends_with(b"\n") {
        log.skip_until(b'\n')?;
    }
    piece.truncate(start);
    piece.push(b'\n');
    Ok(false)
}
