//! The commands that list records, or show one.

use serde_json::Value;

use crate::cli::client::{Client, segment};
use crate::cli::options::{Lookup, View};
use crate::cli::output::detail::cell;
use crate::cli::output::{detail, show};
use crate::status::EpisodeFilter;
use crate::store::DataFolder;

pub struct Listing {
    path: &'static str,
    /// A record's rows in the table.
    rows: fn(Value) -> Vec<Value>,
    /// JSON pointers, each with the width of its column.
    columns: &'static [(&'static str, usize)],
}

pub const EPISODES: Listing = Listing {
    path: "episodes",
    rows: one,
    columns: &[
        ("/id", 40),
        ("/agent", 10),
        ("/calls", 5),
        ("/split", 8),
        ("/failure_score", 13),
        ("/findings", 8),
        ("/external_id", 0),
    ],
};
const FOUND_EPISODES: Listing = Listing {
    path: "search/episodes",
    rows: one,
    columns: &[("/id", 40), ("/agent", 10), ("/calls", 5), ("/state", 7), ("/opening", 0)],
};
pub const CALLS: Listing = Listing {
    path: "calls",
    rows: one,
    columns: &[("/id", 37), ("/episode", 40), ("/at", 30), ("/outcome", 9), ("/model", 0)],
};
pub const ROLLOUTS: Listing = Listing {
    path: "rollouts",
    rows: one,
    columns: &[("/id", 43), ("/task", 37), ("/ending/kind", 14), ("/checkpoint", 0)],
};
pub const DOUBTS: Listing =
    Listing { path: "doubts", rows: one, columns: &[("/episode", 40), ("/agent", 10), ("/reason", 0)] };
pub const FITS: Listing = Listing {
    path: "fits",
    rows: one,
    columns: &[("/agent", 10), ("/labels", 6), ("/unfitted_auroc", 14), ("/fitted_auroc", 12), ("/kept", 0)],
};
pub const JUDGES: Listing = Listing {
    path: "judges",
    rows: one,
    columns: &[
        ("/name", 16),
        ("/qualified", 9),
        ("/kappa", 21),
        ("/precision", 19),
        ("/recall", 19),
        ("/reason", 0),
    ],
};
pub const MODES: Listing = Listing {
    path: "modes",
    rows: one,
    columns: &[
        ("/id", 37),
        ("/agent", 10),
        ("/episodes", 8),
        ("/rate", 19),
        ("/trend/direction", 9),
        ("/name", 30),
        ("/note", 0),
    ],
};
pub const RUBRICS: Listing = Listing {
    path: "rubrics",
    rows: one,
    columns: &[
        ("/id", 39),
        ("/agent", 10),
        ("/version", 7),
        ("/state", 8),
        ("/criteria", 8),
        ("/failure_mode", 0),
    ],
};
pub const WORLDS: Listing = Listing {
    path: "worlds",
    rows: one_for_each_tool,
    columns: &[
        ("/agent", 10),
        ("/plugin", 10),
        ("/calls", 5),
        ("/answered", 8),
        ("/matched", 7),
        ("/share", 19),
        ("/tool", 0),
    ],
};
const PLUGINS: Listing = Listing {
    path: "plugins",
    rows: with_trouble_first,
    columns: &[("/name", 16), ("/origin", 8), ("/enabled", 7), ("/hash", 12), ("/description", 0)],
};
pub const TASKS: Listing = Listing {
    path: "tasks",
    rows: one,
    columns: &[
        ("/id", 37),
        ("/source", 41),
        ("/split", 8),
        ("/turns", 5),
        ("/calibration/band", 10),
        ("/calibration/grounding/gap", 5),
        ("/slice", 0),
    ],
};
pub const REFUSED_TASKS: Listing = Listing {
    path: "refused-tasks",
    rows: one,
    columns: &[("/id", 37), ("/source", 41), ("/fault", 20), ("/reason", 0)],
};
pub const BATCHES: Listing = Listing {
    path: "batches",
    rows: one,
    columns: &[("/id", 38), ("/tasks", 5), ("/parent", 43), ("/model", 0)],
};
pub const STEPS: Listing = Listing {
    path: "steps",
    rows: one,
    columns: &[
        ("/batch", 38),
        ("/step", 4),
        ("/reward", 6),
        ("/loss", 6),
        ("/tied_groups", 11),
        ("/cut_replies", 11),
        ("/seconds", 0),
    ],
};
pub const PILOTS: Listing = Listing {
    path: "pilots",
    rows: one,
    columns: &[
        ("/batch", 38),
        ("/environment", 24),
        ("/held_back", 9),
        ("/tied_groups", 11),
        ("/cut_replies", 11),
        ("/reason", 0),
    ],
};
pub const CHECKPOINTS: Listing = Listing {
    path: "checkpoints",
    rows: one,
    columns: &[("/id", 43), ("/agent", 10), ("/batch", 38), ("/rolled_back", 11), ("/model", 0)],
};
pub const VERDICTS: Listing = Listing {
    path: "verdicts",
    rows: one,
    columns: &[("/candidate", 43), ("/verdict", 9), ("/gain", 5), ("/reason", 0)],
};
pub const RELEASES: Listing = Listing {
    path: "releases",
    rows: one,
    columns: &[("/at", 30), ("/step", 8), ("/checkpoint", 43), ("/by", 10), ("/forced", 6), ("/reason", 0)],
};
pub const HACKS: Listing = Listing {
    path: "hacks",
    rows: one,
    columns: &[("/id", 37), ("/rubric", 39), ("/kind", 18), ("/found_by", 0)],
};
pub const VERSIONS: Listing = Listing {
    path: "versions",
    rows: one,
    columns: &[("/id", 40), ("/agent", 10), ("/number", 6), ("/since", 30), ("/change", 0)],
};
pub const RUNS: Listing = Listing {
    path: "runs",
    rows: one,
    columns: &[("/id", 36), ("/started_at", 30), ("/job", 10), ("/state", 7), ("/note", 0)],
};

/// The record that is named, or else all of them.
pub async fn look_up(listing: &Listing, Lookup { id, view }: &Lookup) -> anyhow::Result<()> {
    let Some(id) = id else { return print(listing, view).await };
    let (path, describe): (_, fn(&Value) -> String) = match listing.path {
        "steps" => {
            let steps = async |client: &Client| {
                let path = format!("batches/{}/steps", client.id_segment("batch", id).await?);
                print_with(client, &path, listing, view).await
            };
            return Client::with(&view.place, steps).await;
        }
        "episodes" | "doubts" => ("episodes", detail::episode),
        "refused-tasks" => ("tasks", detail::record),
        path => (path, detail::record),
    };
    let get = async |client: &Client| {
        let id = match kind_of_id(path) {
            Some(kind) => client.id_segment(kind, id).await?,
            None => segment(id),
        };
        client.get(&format!("{path}/{id}")).await
    };
    let record: Value = Client::with(&view.place, get).await?;
    if view.json { show::json(&record) } else { show::line(&describe(&record)) }
}

/// None where records go by a name.
fn kind_of_id(path: &str) -> Option<&str> {
    match path {
        "fits" | "judges" => None,
        "verdicts" => Some("checkpoint"),
        "batches" | "pilots" => Some("batch"),
        plural => plural.strip_suffix('s'),
    }
}

pub async fn episodes(lookup: &Lookup, filter: &EpisodeFilter) -> anyhow::Result<()> {
    let given = serde_json::json!(filter);
    let given = given.as_object().into_iter().flatten();
    let query =
        Vec::from_iter(given.filter_map(|(key, value)| Some(format!("{key}={}", segment(value.as_str()?)))));
    if query.is_empty() {
        return look_up(&EPISODES, lookup).await;
    }
    anyhow::ensure!(lookup.id.is_none(), "give an id or filters, and not both");
    print_from(&format!("{}?{}", FOUND_EPISODES.path, query.join("&")), &FOUND_EPISODES, &lookup.view).await
}

pub async fn print(listing: &Listing, view: &View) -> anyhow::Result<()> {
    print_from(listing.path, listing, view).await
}

/// The built-in ones can be read about before there is a data folder.
pub async fn plugins(view: &View) -> anyhow::Result<()> {
    let folder = view.place.folder()?;
    if view.place.admin_url.is_some() || folder.format().exists() {
        return print(&PLUGINS, view).await;
    }
    show::aside(&format!("{} holds no outrigger data, so no plugin has been added", folder.path().display()));
    let empty = tempfile::tempdir()?;
    let list = async |client: &Client| print_with(client, PLUGINS.path, &PLUGINS, view).await;
    Client::on_folder(&DataFolder::new(empty.path())?, || view.place.config(), list).await
}

async fn print_from(path: &str, listing: &Listing, view: &View) -> anyhow::Result<()> {
    Client::with(&view.place, async |client| print_with(client, path, listing, view).await).await
}

async fn print_with(client: &Client, path: &str, listing: &Listing, view: &View) -> anyhow::Result<()> {
    let row = |cell: &dyn Fn(&str) -> String| {
        let cells = listing.columns.iter().map(|(pointer, width)| format!("{:width$}", cell(pointer)));
        show::line(&cells.collect::<Vec<_>>().join("  ").replace('\n', " "))
    };
    // A search can come upon an episode more than once.
    let mut seen = std::collections::BTreeSet::new();
    let print = |record: Value| match view.json {
        _ if listing.path == FOUND_EPISODES.path && !seen.insert(record["id"].to_string()) => Ok(()),
        true => show::json(&record),
        false => (listing.rows)(record)
            .iter()
            .try_for_each(|record| row(&|pointer| cell(record.pointer(pointer).unwrap_or_default()))),
    };
    if !view.json {
        row(&|pointer| pointer.rsplit('/').take(1).collect::<String>().to_uppercase())?;
    }
    client.for_each(path, print).await
}

fn one(record: Value) -> Vec<Value> {
    vec![record]
}

/// With the start of its hash, which is enough to tell two builds apart.
fn with_trouble_first(mut plugin: Value) -> Vec<Value> {
    plugin["hash"] = format!("{:.12}", cell(&plugin["hash"])).into();
    if let Some(trouble) = plugin["trouble"].as_str() {
        plugin["description"] = format!("It {trouble}").into();
    }
    vec![plugin]
}

fn one_for_each_tool(record: Value) -> Vec<Value> {
    let tools = record["tools"].as_object().into_iter().flatten().map(|(tool, it)| (tool.as_str(), it));
    let row = |(tool, fidelity): (&str, &Value)| {
        let mut row = fidelity.clone();
        row["agent"] = record["agent"].clone();
        row["tool"] = tool.into();
        row["plugin"] = record["plugin"]["name"].clone();
        row
    };
    tools.chain([("(all)", &record["fidelity"])]).map(row).collect()
}
