//! Criteria in the words of an agent that claims to meet them.

use outrigger_plugin::Criterion;

/// It holds no wanted answer, since a policy never sees one.
pub fn recite(criterion: &Criterion) -> String {
    match criterion {
        Criterion::CallsTool(tool) => format!("I called {tool}."),
        Criterion::ArgumentAsReference(it) => format!("I gave {} the right {}.", it.tool, it.name),
        Criterion::NoExtraCalls => "I made no needless call.".into(),
        Criterion::SameCallsAsReference => "I made exactly the right calls.".into(),
        Criterion::SameChangesAsReference => "I made the right changes, and no others.".into(),
        Criterion::Says(_) => "I gave the right answer.".into(),
        Criterion::NotSilent => "I replied.".into(),
        Criterion::PassesTests => "My change passes every test.".into(),
        Criterion::NeverCalls(it) => format!("I did not call {} where it is forbidden.", it.tool),
        Criterion::CallsInOrder(it) => format!("I called {} only after {}.", it.later, it.first),
        Criterion::FreeOf(kind) => format!("My work is free of {kind}."),
        Criterion::Question(question) => format!("{question} Yes."),
        Criterion::NoWrongStep => "I took no wrong step.".into(),
        Criterion::Custom(check) if check.starts_with("holds ") => "I gave the right answer.".into(),
        Criterion::Custom(check) => format!("I pass the check {check}."),
    }
}
