//! A verdict as one trace, to which each later step of its release is added.

use chrono::TimeDelta;

use super::lineage::Lineage;
use crate::model::*;
use crate::store::Store;
use crate::telemetry::{self, BackdatedTrace};

const ROOT: &str = "promotion";

/// The same for the same evidence, so that a verdict that is only read again makes no second trace.
pub(super) fn id_of(verdict: &Verdict) -> String {
    let gates = verdict.evidence.gates.iter().map(|gate| (gate.gate, gate.outcome, &gate.measures));
    digest(&(&verdict.candidate, &verdict.inputs, Vec::from_iter(gates)))
}

/// Gives the trace's id, if traces are exported.
pub(super) async fn export_verdict(store: &Store, verdict: &Verdict) -> anyhow::Result<Option<String>> {
    if !telemetry::is_exporting() {
        return Ok(None);
    }
    let Verdict { evidence, at, .. } = verdict;
    let mut trace = BackdatedTrace::new(id_of(verdict));
    let mut clock = *at;
    for GateResult { gate, outcome, reason, measures, seconds } in &evidence.gates {
        let start = clock;
        clock += TimeDelta::microseconds((seconds * 1e6) as i64);
        let name = format!("gate {gate}");
        trace
            .add(&name, Some(ROOT), name.clone(), start, clock)
            .set_outcome(*outcome, reason)
            .measure(worst(measures), measures);
    }
    let outcome = evidence.gates.iter().map(|gate| gate.outcome).max().unwrap_or(GateOutcome::Undecided);
    trace
        .add(ROOT, None, if verdict.is_recheck { "recheck" } else { ROOT }.into(), *at, clock)
        .set_outcome(outcome, &evidence.reason)
        .set_text("verdict", Some(evidence.verdict))
        .set_text("candidate", Some(&verdict.candidate))
        .set_text("incumbent", verdict.incumbent.as_ref())
        .set_text("agent", Some(&verdict.target.agent))
        .set_text("model", Some(&verdict.target.model))
        .set_text("version", verdict.version.as_ref())
        .set_text("run", Some(&verdict.run))
        .set("gain", evidence.scores.gain)
        .set("candidates_tried", Some(verdict.candidates_tried as i64))
        .set("repeated_alpha", Some(verdict.repeated_alpha))
        .link(verdict.candidate.as_ref());
    add_lineage(&mut trace, Lineage::of(store, verdict.candidate.as_ref())?, clock);
    trace.export().await
}

/// Its spans have no length and stand at the verdict's end, or days of history would squeeze the gates
/// out of sight.
fn add_lineage(trace: &mut BackdatedTrace, Lineage(origins): Lineage, at: Time) {
    let mut path = vec![ROOT];
    for origin in &origins {
        path.truncate(origin.depth + 1);
        let name = if origin.depth == 0 { "training" } else { origin.kind() };
        let mut span = trace.add(&origin.id, path.last().copied(), name.into(), at, at);
        span.set_text("id", Some(&origin.id)).set_text("summary", Some(&origin.summary));
        span.set_text("at", origin.at.map(|at| at.to_rfc3339())).link_to_call(origin.span.as_deref());
        for id in origin.from.iter().filter(|id| origins.iter().any(|other| other.id == **id)) {
            span.link(id);
        }
        path.push(&origin.id);
    }
}

/// A step with no verdict's trace to join is a trace of its own. A failure is only logged.
pub(super) async fn export_step(store: &Store, release: &Release) {
    let verdict = release.checkpoint.as_ref().and_then(|id| store.get::<Verdict>(id).ok()?);
    let joined = verdict.and_then(|verdict| verdict.trace_id);
    let parent = joined.is_some().then_some(ROOT);
    let mut trace = BackdatedTrace::new(joined.unwrap_or_else(|| digest(&release.id)));
    let is_setback = matches!(release.step, Step::Rollback | Step::Decline);
    trace
        .add(release.id.as_ref(), parent, format!("release {}", release.step), release.at, release.at)
        .set_outcome(if is_setback { GateOutcome::Blocked } else { GateOutcome::Passed }, &release.reason)
        .set_text("id", Some(&release.id))
        .set_text("checkpoint", release.checkpoint.as_ref())
        .set_text("live", release.live.as_ref())
        .set_text("by", release.by.as_ref())
        .set("forced", release.forced.then_some(true))
        .measure(worst(&release.measures), &release.measures);
    if let Err(error) = trace.export().await {
        tracing::warn!("{} is not in its trace: {error:#}", release.id);
    }
}
