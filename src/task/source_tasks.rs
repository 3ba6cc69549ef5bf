//! Has the plugins write one source's tasks, checks them, and stores them.

use std::collections::BTreeMap;

use super::assembly::{TaskSource, assemble};
use super::checks::TaskChecker;
use crate::model::*;
use crate::store::{self, Changes};

/// What one source gave.
pub(super) struct SourceOutcome {
    pub source: String,
    /// Whether a plugin failed, so that the next run tries again.
    pub is_unfinished: bool,
    /// Whether no plugin wrote a task, not even one that was refused.
    pub is_barren: bool,
    pub split: Split,
    pub new_tasks: Vec<TaskId>,
    pub faults: Vec<TaskFault>,
    pub withdrawn_batches: usize,
}

#[derive(Clone, Copy)]
pub(super) struct TaskWriter<'a> {
    pub checker: TaskChecker<'a>,
}

impl TaskWriter<'_> {
    /// A blank record for the source, unless its tasks were made from these inputs by today's plugins.
    pub fn outdated(
        self,
        source: &str,
        inputs: String,
        findings: String,
    ) -> store::Result<Option<Synthesized>> {
        let TaskChecker { store, session, .. } = self.checker;
        let plugins = session.all_with(Export::Synthesize);
        let setups: Vec<_> = plugins.iter().map(|plugin| session.setup_with_models(plugin)).collect();
        let checkers =
            (session.scorers_setup(), session.qualified_judges()?, self.checker.red_team().setup());
        let inputs = digest(&(setups, checkers, inputs, &findings));
        let is_current = store.get::<Synthesized>(source)?.is_some_and(|earlier| earlier.inputs == inputs);
        let next = Synthesized { source: source.into(), inputs, findings, ..Synthesized::default() };
        Ok((!is_current).then_some(next))
    }

    /// If a plugin fails, the source keeps the tasks that it has from that plugin, and the next run tries again.
    pub async fn synthesize_source(
        self,
        origin: TaskSource<'_>,
        mut next: Synthesized,
    ) -> anyhow::Result<SourceOutcome> {
        let TaskChecker { store, session, .. } = self.checker;
        let earlier = store.get::<Synthesized>(origin.id)?.unwrap_or_default();
        let in_use =
            earlier.tasks.iter().map(|id| store.require(id)).collect::<store::Result<Vec<Task>>>()?;
        let is_first = earlier.failed_on.as_ref() != Some(&next.inputs);
        let mut tasks = BTreeMap::new();
        let mut is_whole = true;
        for plugin in session.all_with(Export::Synthesize) {
            match session.synthesize(plugin, origin.material, origin.rubrics, None, is_first).await {
                Ok(drafts) => {
                    for draft in drafts {
                        let task = assemble(store, draft, origin, &plugin.reference)?;
                        tasks.insert(task.id.clone(), task);
                    }
                }
                Err(_) => {
                    let own = in_use
                        .iter()
                        .filter(|it| it.plugin.name == plugin.reference.name && it.variant.is_none());
                    tasks.extend(own.map(|task| (task.id.clone(), task.clone())));
                    is_whole = false;
                }
            }
        }
        let is_rooted =
            |variant: &Variant| variant.ancestors.first().is_some_and(|first| tasks.contains_key(first));
        let variants: Vec<_> =
            in_use.iter().filter(|it| it.variant.as_ref().is_some_and(is_rooted)).cloned().collect();
        tasks.extend(variants.into_iter().map(|task| (task.id.clone(), task)));

        let mut changes = Changes::default();
        let mut new_tasks = Vec::new();
        for (id, task) in &tasks {
            let is_new = store.get::<Task>(id)?.is_none();
            if is_new {
                changes.put(task);
            }
            match self.checker.check(task).await? {
                Some(refused) => next.refused.push(refused),
                None => {
                    next.tasks.push(id.clone());
                    new_tasks.extend(is_new.then(|| id.clone()));
                }
            }
        }
        let faults: Vec<_> = next.refused.iter().map(|refused| refused.fault).collect();
        if !is_whole || faults.contains(&TaskFault::Unscorable) {
            next.failed_on = Some(std::mem::take(&mut next.inputs));
        }
        // A task that is replaced only because its rubric has a new version is still sound, so its batch stays.
        let is_taught_wrong = |task: &TaskId| earlier.findings != next.findings && !next.tasks.contains(task);
        let taught_wrong = earlier.tasks.iter().filter(|task| is_taught_wrong(task)).cloned().collect();
        let withdrawn_batches = store.withdraw_batches(&taught_wrong)?;
        // The plugin that failed has yet to see the new findings.
        if !is_whole && !earlier.findings.is_empty() {
            next.findings = earlier.findings;
        }
        changes.put(&next);
        store.commit(changes)?;
        Ok(SourceOutcome {
            source: origin.id.into(),
            is_unfinished: next.failed_on.is_some(),
            is_barren: tasks.is_empty(),
            split: origin.side.split,
            new_tasks,
            faults,
            withdrawn_batches,
        })
    }
}
