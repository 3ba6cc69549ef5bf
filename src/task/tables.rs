//! Brings the tasks from documents and commits into line with the config's tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{anyhow, ensure};

use super::assembly::TaskSource;
use super::documents;
use super::source_tasks::{SourceOutcome, TaskWriter};
use crate::config::{Config, Destinations, Documents, Privacy, Repository};
use crate::llm::Parallel;
use crate::mine::stored_side;
use crate::model::*;
use crate::plugin::Material;
use crate::record::Redactor;
use crate::repository::{History, Unfit};
use crate::rollout::RolloutError;
use crate::store::{self, Store};

/// Tables go by their whole keys in the config.
#[derive(Default)]
pub struct TablesReport {
    pub without_test_command: Vec<String>,
    /// Each with the reason. Such a table keeps its tasks, since its disk may only be away for now.
    pub unread: BTreeMap<String, String>,
    pub without_tasks: Vec<SourcesWithoutTasks>,
    /// The tasks that left use because their sources are gone.
    pub removed_tasks: usize,
}

/// The sources of one table that gave no task for one reason.
pub struct SourcesWithoutTasks {
    /// None if they were read, and no plugin wrote a task.
    pub skipped_as: Option<String>,
    pub count: usize,
    pub first: Location,
}

/// What all the tables gave.
#[derive(Default)]
pub(super) struct FromTables {
    pub outcomes: Vec<SourceOutcome>,
    pub report: TablesReport,
    pub withdrawn_batches: usize,
    /// The ids of the sources that are still there.
    present: BTreeSet<String>,
}

/// What became of one document or commit.
enum Reading {
    Unchanged,
    Synthesized(SourceOutcome),
    /// For this reason. It has no tasks.
    Skipped(String),
    /// For this reason. It keeps any tasks that it has.
    Unread(String),
}

/// One table's agent.
struct TableAgent<'a> {
    setup: Setup,
    rubrics: &'a [Rubric],
}

type Readings = Vec<(Location, Reading)>;
type Rubrics = BTreeMap<String, Vec<Rubric>>;

#[derive(Clone, Copy)]
pub(super) struct TableReader<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub parallel: Parallel<'a>,
    pub writer: TaskWriter<'a>,
}

impl TableReader<'_> {
    pub async fn read_all(self, rubrics: &Rubrics) -> anyhow::Result<FromTables> {
        let mut found = FromTables::default();
        for (name, table) in &self.config.documents {
            found.add(format!("documents.{name}"), self.read_folder(name, table, rubrics).await)?;
        }
        for (name, table) in &self.config.repositories {
            let key = format!("repositories.{name}");
            if table.test_command.is_empty() {
                found.report.without_test_command.push(key);
            } else {
                found.add(key, self.read_repository(name, table, rubrics).await)?;
            }
        }
        self.remove_absent(&mut found)?;
        Ok(found)
    }

    async fn read_folder(self, name: &str, table: &Documents, rubrics: &Rubrics) -> anyhow::Result<Readings> {
        let files = documents::find(table).map_err(|error| anyhow!("{error:#}; mend its `folder`"))?;
        ensure!(!files.is_empty(), "its folder has no file with one of its `extensions`");
        let agent = self.table_agent(&table.agent, table.model.as_ref(), rubrics)?;
        let redactor = self.masker_of_secrets();
        let cleaner = redactor.cleaner(&[])?;
        let one = async |(path, file): documents::Found| {
            let location = Location::Document { table: name.into(), path: path.clone() };
            let mut text = match file.and_then(|file| documents::read(table, &file)) {
                Ok(text) => text,
                Err(skip @ documents::Skip::Unreadable(_)) => {
                    return Ok((location, Reading::Unread(skip.to_string())));
                }
                Err(skip) => return Ok((location, Reading::Skipped(skip.to_string()))),
            };
            cleaner.text(&mut text);
            let Some(next) = self.outdated_at(&location, &agent, &text)? else {
                return Ok((location, Reading::Unchanged));
            };
            let material = Material::Document(&location, &agent.setup, &TextFile { path, text });
            let reading = self.synthesize_at(&location, material, &agent, next).await?;
            Ok((location, reading))
        };
        self.parallel.map(files, one).await
    }

    /// Pseudonyms would only spoil what a document says, such as where to write for help.
    fn masker_of_secrets(self) -> Redactor {
        let secrets =
            Privacy { secret_patterns: self.config.privacy.secret_patterns.clone(), ..Privacy::default() };
        Redactor::new(&secrets, self.store.clone())
    }

    async fn read_repository(
        self,
        name: &str,
        table: &Repository,
        rubrics: &Rubrics,
    ) -> anyhow::Result<Readings> {
        let advise = |error| anyhow!("{error:#}; give a repository's top folder as `path`, and its `branch`");
        let history = History::open(table).map_err(advise)?;
        let hashes = history.hashes().await.map_err(advise)?;
        ensure!(
            !hashes.is_empty(),
            "no commit with one parent changes its `paths`; widen them, or deepen the clone"
        );
        let agent = self.table_agent(&table.agent, table.model.as_ref(), rubrics)?;
        let redactor = self.masker_of_secrets();
        let cleaner = redactor.cleaner(&[])?;
        let has_a_secret = |Commit { message, tests, change, files }: &Commit| {
            [message, tests, change].into_iter().chain(files.iter().map(|file| &file.text)).any(|text| {
                let mut masked = text.clone();
                cleaner.text(&mut masked);
                masked != *text
            })
        };
        let one = async |hash: String| {
            let location = Location::Commit { table: name.into(), hash };
            let Some(next) = self.outdated_at(&location, &agent, &table.test_setup())? else {
                return Ok((location, Reading::Unchanged));
            };
            let reading = match history.commit(location.name()).await {
                // A masked file would no longer take the patch, or pass its tests.
                Ok(commit) if has_a_secret(&commit) => Reading::Skipped("it may hold a secret".into()),
                Ok(commit) => {
                    let material = Material::Commit(&location, &agent.setup, &commit);
                    self.synthesize_at(&location, material, &agent, next).await?
                }
                Err(Unfit::Unread(why)) => Reading::Unread(why),
                Err(unfit) => Reading::Skipped(unfit.to_string()),
            };
            Ok((location, reading))
        };
        self.parallel.map(hashes, one).await
    }

    fn table_agent<'a>(
        self,
        agent: &str,
        model: Option<&String>,
        rubrics: &'a Rubrics,
    ) -> anyhow::Result<TableAgent<'a>> {
        let (model, upstream) = match (model, self.last_setup(agent, model.is_none())?) {
            (Some(model), last) if last.as_ref().is_none_or(|it| it.model.as_ref() != Some(model)) => {
                let destinations = Destinations::new(self.config);
                (
                    Some(model.clone()),
                    destinations.choose("/", Some(model)).and_then(|it| it.server.name.clone()),
                )
            }
            (_, last) => last.map(|it| (it.model, it.upstream)).unwrap_or_default(),
        };
        ensure!(model.is_some(), "no stored call says which model the agent {agent:?} uses; set its `model`");
        let setup = Setup { agent: agent.into(), upstream, model, sampling: Default::default() };
        Ok(TableAgent { setup, rubrics: rubrics.get(agent).map_or(&[], Vec::as_slice) })
    }

    /// Of the agent's newest episode. One that is neither mined nor among the last written is found only by reading
    /// all episodes, which is done if the setup `is_needed`.
    fn last_setup(self, agent: &str, is_needed: bool) -> store::Result<Option<Setup>> {
        let archive = self.store.archive();
        let mut episodes = archive.latest::<Episode>(1)?;
        if let Some(mined) = self.store.mined_of(agent).next().transpose()? {
            episodes.extend(archive.get(mined.episode)?);
        }
        episodes.retain(|episode| episode.agent == agent);
        if episodes.is_empty() && is_needed {
            let own = archive.all::<Episode>().filter(|it| !it.as_ref().is_ok_and(|it| it.agent != agent));
            episodes = own.collect::<store::Result<_>>()?;
        }
        let Some((_, call)) = episodes.into_iter().map(|it| (it.last_call_at, it.last_call)).max() else {
            return Ok(None);
        };
        Ok(archive.get::<Call>(call)?.map(|call| call.setup))
    }

    /// Rubrics change often and tests are slow, so only one that the source's tasks name can outdate it.
    fn outdated_at(
        self,
        location: &Location,
        TableAgent { setup, rubrics }: &TableAgent,
        content: &impl serde::Serialize,
    ) -> store::Result<Option<Synthesized>> {
        let id = location.source();
        let mut retired = BTreeSet::new();
        for task in self.store.get::<Synthesized>(&id)?.into_iter().flat_map(|earlier| earlier.tasks) {
            if let TaskRubric::Drafted(rubric) = self.store.require::<Task>(task)?.rubric {
                retired.extend(rubrics.iter().all(|it| it.id != rubric).then_some(rubric));
            }
        }
        let evidence = digest(&(content, self.config.rules_of(&setup.agent)));
        let next = self.writer.outdated(&id, digest(&(setup, retired)), evidence)?;
        Ok(next.map(|next| Synthesized { location: Some(location.clone()), ..next }))
    }

    async fn synthesize_at(
        self,
        location: &Location,
        material: Material<'_>,
        agent: &TableAgent<'_>,
        next: Synthesized,
    ) -> anyhow::Result<Reading> {
        let side = &stored_side(self.store, &self.config.split, location.split_key())?;
        let origin = TaskSource { id: &location.source(), material, side, rubrics: agent.rubrics };
        self.writer.synthesize_source(origin, next).await.map(Reading::Synthesized)
    }

    fn remove_absent(self, found: &mut FromTables) -> store::Result<()> {
        let known = ["document-", "commit-"].into_iter().flat_map(|kind| self.store.with_prefix(kind));
        for synthesized in known {
            let Synthesized { source, location, tasks, .. } = synthesized?;
            let is_unread = location.is_some_and(|it| found.report.unread.contains_key(&it.table()));
            if !is_unread && !found.present.contains(&source) {
                found.report.removed_tasks += tasks.len();
                found.withdrawn_batches += self.store.withdraw_batches(&tasks.into_iter().collect())?;
                self.store.remove::<Synthesized>(source)?;
            }
        }

        Ok(())
    }
}

impl FromTables {
    /// Only the store's failure stops the run.
    fn add(&mut self, table: String, readings: anyhow::Result<Readings>) -> anyhow::Result<()> {
        let readings = match readings {
            Ok(readings) => readings,
            Err(error) if error.is::<store::StoreError>() || error.is::<RolloutError>() => return Err(error),
            Err(error) => {
                self.report.unread.insert(table, format!("{error:#}"));
                return Ok(());
            }
        };
        let mut by_reason = BTreeMap::new();
        for (location, reading) in readings {
            self.present.extend((!matches!(reading, Reading::Skipped(_))).then(|| location.source()));
            let skipped_as = match reading {
                Reading::Unchanged => continue,
                Reading::Skipped(why) | Reading::Unread(why) => Some(why),
                Reading::Synthesized(outcome) => {
                    let is_barren = outcome.is_barren;
                    self.outcomes.push(outcome);
                    if !is_barren {
                        continue;
                    }
                    None
                }
            };
            let first = SourcesWithoutTasks { skipped_as: skipped_as.clone(), count: 0, first: location };
            by_reason.entry(skipped_as).or_insert(first).count += 1;
        }
        self.report.without_tasks.extend(by_reason.into_values());
        Ok(())
    }
}
