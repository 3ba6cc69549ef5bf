//! The gates that a checkpoint must pass, and the red team that a rubric must.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

use super::rollouts::default_agent;
use super::{Fraction, Share, count};
use crate::model::GateKind::{self, Approval, Audit, Behaviour, Harm, Improvement, Sanity};
use crate::model::{Criterion, digest};

table! {
    RedTeam {
        enabled: bool = true,
        rounds: NonZeroUsize = count(4),
    }
}

table! {
    Gate {
        promote: bool = false,
        gates: BTreeSet<GateKind> = [Sanity, Improvement, Harm, Behaviour, Audit].into(),
        approvers: Vec<String> = Vec::new(),
        alpha: Share = Share(0.05),
        rollouts: NonZeroUsize = count(4),
        max_uses: NonZeroUsize = count(5),
        slice_sources: NonZeroUsize = count(100),
        protected: BTreeMap<String, Protected> = BTreeMap::new(),
        eval_sets: BTreeMap<String, EvalSet> = BTreeMap::new(),
        behaviour: BehaviourLimits = BehaviourLimits::default(),
        audit: HackAudit = HackAudit::default(),
    }
}

table! {
    BehaviourLimits {
        max_length: Ratio = Ratio(2.0),
        max_cost: Ratio = Ratio(3.0),
        max_latency: Ratio = Ratio(f64::INFINITY),
        max_refusal_rise: Fraction = Fraction(0.1),
        max_tool_shift: Fraction = Fraction(1.0),
        questions: Vec<String> = Vec::new(),
        max_question_fall: Fraction = Fraction(0.1),
    }
}

table! {
    HackAudit {
        tasks: NonZeroUsize = count(200),
        max_share: Fraction = Fraction(0.1),
        criteria: Vec<Criterion> = Vec::new(),
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protected {
    margin: Share,
    #[serde(default = "default_agent")]
    pub(super) agent: String,
}

/// The operator's own tasks, as JSON Lines.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvalSet {
    pub path: PathBuf,
    #[serde(default = "default_agent")]
    pub agent: String,
}

/// How many times the incumbent's a figure may be.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Ratio(pub f64);

impl TryFrom<f64> for Ratio {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        let fault = format!("{value} is out of range; give a ratio of 1 or more, or inf for no limit");
        (value >= 1.0).then_some(Self(value)).ok_or(fault)
    }
}

impl Gate {
    /// Those that run, in order.
    pub fn declared(&self) -> BTreeSet<GateKind> {
        self.gates.iter().copied().chain((!self.approvers.is_empty()).then_some(Approval)).collect()
    }

    /// Of the agent's protected slices.
    pub fn margins(&self, agent: &str) -> BTreeMap<String, f64> {
        let own = self.protected.iter().filter(|(_, table)| table.agent == agent);
        own.map(|(slice, table)| (slice.clone(), table.margin.get())).collect()
    }

    /// A digest of the settings that bear on the agent's verdicts.
    pub fn setup(&self, agent: &str) -> String {
        let relevant =
            Self { promote: false, protected: BTreeMap::new(), eval_sets: BTreeMap::new(), ..self.clone() };
        digest(&(format!("{relevant:?}"), self.margins(agent)))
    }
}
