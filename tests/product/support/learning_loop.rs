//! The hotel's traffic, taken through the loop.

use serde_json::Value;

use super::scripted_model::ScriptedModel;
use super::{Sidecar, Site, hotel, scripted_trainer as trainer};

pub const CONFIG: &str = "episodes.quiet = '0s'\nsplit.held_out = 0.5\ncurate.min_tasks = 4\n";
/// With no shadow or canary.
pub const PROMOTE: &str = "gate.promote = true\nrelease.shadow_calls = 0\nrelease.canary_sources = 0\n";

/// The arguments of a command that goes on the record.
pub fn signed<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    [arguments, &["--by", "on-call", "--reason", "a test"]].concat()
}

pub fn traffic(sidecar: &Sidecar) {
    for room in 0..120 {
        hotel::visit(sidecar, hotel::TOOLS[room % 3], room as u64);
    }
}

/// A site whose traffic has become a batch.
pub struct Loop {
    pub site: Site,
    pub model: ScriptedModel,
    pub sidecar: Sidecar,
    pub batch: Value,
}

impl Loop {
    pub fn up_to_a_batch(more_config: &str, environment: &[(&str, &str)]) -> Self {
        let running = Self::curated(more_config, environment);
        Self { batch: trainer::lease(&running.sidecar), ..running }
    }

    /// For a config whose method is `examples`. The checkpoint is made, and not yet gated.
    pub fn up_to_examples(more_config: &str) -> Self {
        let running = Self::curated(more_config, &[]);
        Self { batch: running.site.rows("batches").remove(0), ..running }
    }

    fn curated(more_config: &str, environment: &[(&str, &str)]) -> Self {
        let (site, model) = (Site::new(&format!("{CONFIG}{more_config}")), ScriptedModel::start());
        let sidecar = site.start(&model.url, environment).ready();
        traffic(&sidecar);
        site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
        Self { batch: Value::Null, site, model, sidecar }
    }

    /// Registers a checkpoint with this behaviour, and gives its id and the gate's note.
    pub fn gate(&self, table: &Value) -> (String, String) {
        (trainer::register(&self.sidecar, &self.batch, table), self.site.run(&["run", "gate"]))
    }

    pub fn verdict(&self, checkpoint: &str) -> Value {
        self.sidecar.admin(&format!("/api/v1/verdicts/{checkpoint}")).json().unwrap()
    }

    /// Each gate that ran, with its outcome.
    pub fn gates(&self, checkpoint: &str) -> Vec<String> {
        let gates = self.verdict(checkpoint)["gates"].take();
        gates
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["gate"], it["outcome"]).replace('"', ""))
            .collect()
    }

    pub fn steps(&self) -> Vec<String> {
        self.site.rows("releases").iter().map(|it| it["step"].as_str().unwrap().into()).collect()
    }

    /// Kills the sidecar, and starts it with this in the place of its further config.
    pub fn restart(self, more_config: &str) -> Self {
        drop(self.sidecar);
        self.site.write("outrigger.toml", &format!("{CONFIG}{more_config}"));
        Self { sidecar: self.site.serve(&self.model.url), ..self }
    }

    /// Takes more guests' traffic to another batch.
    pub fn next_batch(&mut self, rooms: std::ops::Range<u64>) {
        self.site.import(&hotel::corrected_episodes("dim", rooms));
        self.site.run_jobs(&["mine", "synthesize", "calibrate", "curate"]);
        self.batch = trainer::lease(&self.sidecar);
    }

    pub fn dims_at_once(&self) -> bool {
        hotel::visit(&self.sidecar, "dim", 999)
    }
}
