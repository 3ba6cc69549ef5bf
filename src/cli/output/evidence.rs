//! A verdict, for people.

use crate::model::{Evidence, GateKind, GateOutcome, Measure, Verdict};

pub fn verdict(verdict: &Verdict) -> String {
    let Verdict { candidate, candidates_tried, repeated_alpha, .. } = verdict;
    let incumbent = verdict.incumbent.as_ref().map_or("the base model", AsRef::as_ref);
    let mut lines = vec![format!("{candidate} against {incumbent}"), evidence(&verdict.evidence)];
    lines.push(format!(
        "  it is candidate {candidates_tried} against this incumbent; the chance that one is promoted by \
         mistake is {:.0}% at most",
        100.0 * repeated_alpha
    ));
    lines.extend(verdict.trace_id.as_ref().map(|id| format!("  exported as trace {id}")));
    lines.join("\n")
}

pub fn evidence(Evidence { verdict, reason, gates, scores }: &Evidence) -> String {
    let unscored = 100.0 * scores.missing;
    let mut lines = vec![
        format!("{verdict}: {reason}"),
        format!("  {} tasks from {} sources, {unscored:.0}% unscored", scores.tasks, scores.sources),
    ];
    for gate in gates {
        lines.push(format!("  {} {}: {}", gate.gate, gate.outcome, gate.reason));
        let measures = gate.measures.iter().filter(|_| gate.gate != GateKind::Sanity);
        lines.extend(measures.map(|it| format!("    {}", measure(it))));
    }
    lines.join("\n")
}

pub fn measure(measure: &Measure) -> String {
    let Measure { incumbent, candidate, effect, interval, e_value, threshold, .. } = *measure;
    let parts = [
        incumbent.zip(candidate).map(|(before, after)| format!("{} to {}", number(before), number(after))),
        effect.map(|effect| {
            let interval =
                interval.map(|[lower, upper]| format!(" ({} to {})", number(lower), number(upper)));
            format!("effect {}{}", number(effect), interval.unwrap_or_default())
        }),
        Some(format!("n {}", measure.sample_size)),
        e_value.map(|it| format!("e-value {}", number(it))),
        threshold.map(|it| format!("threshold {}", number(it))),
        (measure.outcome != GateOutcome::Passed).then(|| measure.outcome.to_string()),
    ];
    format!("{:<28} {}", measure.name, Vec::from_iter(parts.into_iter().flatten()).join(", "))
}

fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0.00".into(),
        0.005..20.0 => format!("{value:.2}"),
        20.0..1e5 => format!("{value:.0}"),
        _ => format!("{value:.1e}"),
    }
}
