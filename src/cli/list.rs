//! The commands that list records.

use serde::Deserialize;
use serde_json::Value;

use super::args::View;
use super::{Client, show};
use crate::model::Estimate;

pub struct Listing {
    path: &'static str,
    /// JSON pointers, each with the width of its column.
    columns: &'static [(&'static str, usize)],
}

pub const EPISODES: Listing = Listing {
    path: "episodes",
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
pub const REVIEWS: Listing =
    Listing { path: "reviews", columns: &[("/episode", 40), ("/agent", 10), ("/reason", 0)] };
pub const FITS: Listing = Listing {
    path: "fits",
    columns: &[("/agent", 10), ("/labels", 6), ("/unfitted_auroc", 14), ("/fitted_auroc", 12), ("/kept", 0)],
};
pub const JUDGES: Listing = Listing {
    path: "judges",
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
    columns: &[
        ("/id", 37),
        ("/episodes", 8),
        ("/rate", 19),
        ("/trend/direction", 9),
        ("/name", 30),
        ("/note", 0),
    ],
};
pub const RUBRICS: Listing = Listing {
    path: "rubrics",
    columns: &[
        ("/id", 39),
        ("/agent", 10),
        ("/version", 7),
        ("/state", 8),
        ("/criteria", 8),
        ("/failure_mode", 0),
    ],
};
/// A row for each tool.
pub const WORLDS: Listing = Listing {
    path: "worlds",
    columns: &[
        ("/agent", 10),
        ("/calls", 5),
        ("/answered", 8),
        ("/matched", 7),
        ("/share", 19),
        ("/tool", 0),
    ],
};
pub const PLUGINS: Listing = Listing {
    path: "plugins",
    columns: &[("/name", 16), ("/origin", 8), ("/enabled", 7), ("/hash", 64), ("/trouble", 0)],
};
pub const TASKS: Listing = Listing {
    path: "tasks",
    columns: &[("/id", 37), ("/source", 40), ("/split", 8), ("/calibration/band", 8), ("/slice", 0)],
};
pub const BATCHES: Listing =
    Listing { path: "batches", columns: &[("/id", 38), ("/tasks", 5), ("/parent", 43), ("/model", 0)] };
pub const CHECKPOINTS: Listing = Listing {
    path: "checkpoints",
    columns: &[("/id", 43), ("/batch", 38), ("/rolled_back", 11), ("/model", 0)],
};
pub const VERDICTS: Listing = Listing {
    path: "verdicts",
    columns: &[("/candidate", 43), ("/verdict", 9), ("/gain", 5), ("/reason", 0)],
};
pub const RUNS: Listing = Listing {
    path: "runs",
    columns: &[("/id", 36), ("/started_at", 30), ("/job", 10), ("/state", 7), ("/note", 0)],
};

pub async fn print(listing: &Listing, view: &View) -> anyhow::Result<()> {
    let row = |cell: &dyn Fn(&str) -> String| {
        let cells = listing.columns.iter().map(|(pointer, width)| format!("{:width$}", cell(pointer)));
        show::line(&cells.collect::<Vec<_>>().join("  ").replace('\n', " "))
    };
    let print = |record: Value| match view.json {
        true => show::json(&record),
        false => rows(listing, record)
            .iter()
            .try_for_each(|record| row(&|pointer| cell(record.pointer(pointer).unwrap_or_default()))),
    };
    let list = async |client: &Client| {
        if !view.json {
            row(&|pointer| pointer.rsplit('/').take(1).collect::<String>().to_uppercase())?;
        }
        client.for_each(listing.path, print).await
    };
    Client::with(&view.place, list).await
}

fn rows(listing: &Listing, record: Value) -> Vec<Value> {
    if listing.path != WORLDS.path {
        return vec![record];
    }
    let tools = record["tools"].as_object().into_iter().flatten().map(|(tool, it)| (tool.as_str(), it));
    let row = |(tool, fidelity): (&str, &Value)| {
        let mut row = fidelity.clone();
        (row["agent"], row["tool"]) = (record["agent"].clone(), tool.into());
        row
    };
    tools.chain([("(all)", &record["fidelity"])]).map(row).collect()
}

/// A list shows as its length.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.len().to_string(),
        Value::Number(number) if number.is_f64() => format!("{:.2}", number.as_f64().unwrap_or_default()),
        other => {
            Estimate::deserialize(other).map_or_else(|_| other.to_string(), |estimate| estimate.to_string())
        }
    }
}
