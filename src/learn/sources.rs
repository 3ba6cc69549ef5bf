//! Brings the tasks from documents and commits into line with the config's tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{anyhow, ensure};

use super::split::stored_side;
use super::synthesize::Yield;
use super::task::Origin;
use super::{Learner, documents};
use crate::config::{Destinations, Documents, Privacy, Repository};
use crate::env::{EnvError, History, Unfit};
use crate::model::*;
use crate::plugin::Material;
use crate::record::Redactor;
use crate::store;

/// What all the tables gave.
#[derive(Default)]
pub(super) struct Harvest {
    pub yields: Vec<Yield>,
    pub remarks: Vec<String>,
    pub withdrawn_batches: usize,
    /// The ids of the sources that are still there.
    present: BTreeSet<String>,
    /// A table that cannot be read keeps its tasks, since its disk may only be away for now.
    unread_tables: BTreeSet<String>,
}

/// What became of one document or commit.
enum Fate {
    Unchanged,
    Synthesized(Yield),
    /// For this reason. It has no tasks.
    Skipped(String),
    /// For this reason. It keeps any tasks that it has.
    Unread(String),
}

/// One table's agent.
struct Pupil<'a> {
    setup: Setup,
    rubrics: &'a [Rubric],
}

type Fates = Vec<(Location, Fate)>;
type Rubrics = BTreeMap<String, Vec<Rubric>>;

impl Learner<'_> {
    pub(super) async fn synthesize_tables(self, rubrics: &Rubrics) -> anyhow::Result<Harvest> {
        let mut harvest = Harvest::default();
        for (name, table) in &self.config.documents {
            harvest.add(format!("documents.{name}"), self.read_folder(name, table, rubrics).await)?;
        }
        for (name, table) in &self.config.repositories {
            let key = format!("repositories.{name}");
            if table.test_command.is_empty() {
                harvest.remarks.push(format!("{key} gives no tasks until its test_command names a sandbox"));
            } else {
                harvest.add(key, self.read_repository(name, table, rubrics).await)?;
            }
        }
        self.remove_absent(&mut harvest)?;
        Ok(harvest)
    }

    async fn read_folder(self, name: &str, table: &Documents, rubrics: &Rubrics) -> anyhow::Result<Fates> {
        let files = documents::find(table).map_err(|error| anyhow!("{error:#}; mend its `folder`"))?;
        ensure!(!files.is_empty(), "its folder has no file with one of its `extensions`");
        let pupil = self.pupil(&table.agent, table.model.as_ref(), rubrics)?;
        let redactor = self.masker_of_secrets();
        let cleaner = redactor.cleaner(&[])?;
        let one = async |(path, file): documents::Found| {
            let location = Location::Document { table: name.into(), path: path.clone() };
            let mut text = match file.and_then(|file| documents::read(table, &file)) {
                Ok(text) => text,
                Err(skip @ documents::Skip::Unreadable(_)) => {
                    return Ok((location, Fate::Unread(skip.to_string())));
                }
                Err(skip) => return Ok((location, Fate::Skipped(skip.to_string()))),
            };
            cleaner.text(&mut text);
            let Some(next) = self.outdated_at(&location, &pupil, &text)? else {
                return Ok((location, Fate::Unchanged));
            };
            let material = Material::Document(&location, &pupil.setup, &TextFile { path, text });
            let fate = self.synthesize_at(&location, material, &pupil, next).await?;
            Ok((location, fate))
        };
        self.each(files, one).await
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
    ) -> anyhow::Result<Fates> {
        let advise = |error| anyhow!("{error:#}; give a repository's top folder as `path`, and its `branch`");
        let history = History::open(table).map_err(advise)?;
        let hashes = history.hashes().await.map_err(advise)?;
        ensure!(
            !hashes.is_empty(),
            "no commit with one parent changes its `paths`; widen them, or deepen the clone"
        );
        let pupil = self.pupil(&table.agent, table.model.as_ref(), rubrics)?;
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
            let Some(next) = self.outdated_at(&location, &pupil, &table.test_setup())? else {
                return Ok((location, Fate::Unchanged));
            };
            let fate = match history.commit(location.name()).await {
                // A masked file would no longer take the patch, or pass its tests.
                Ok(commit) if has_a_secret(&commit) => Fate::Skipped("it may hold a secret".into()),
                Ok(commit) => {
                    let material = Material::Commit(&location, &pupil.setup, &commit);
                    self.synthesize_at(&location, material, &pupil, next).await?
                }
                Err(Unfit::Unread(why)) => Fate::Unread(why),
                Err(unfit) => Fate::Skipped(unfit.to_string()),
            };
            Ok((location, fate))
        };
        self.each(hashes, one).await
    }

    fn pupil<'a>(
        self,
        agent: &str,
        model: Option<&String>,
        rubrics: &'a Rubrics,
    ) -> anyhow::Result<Pupil<'a>> {
        let (model, upstream) = match (model, self.last_setup(agent)?) {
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
        Ok(Pupil { setup, rubrics: rubrics.get(agent).map_or(&[], Vec::as_slice) })
    }

    fn last_setup(self, agent: &str) -> store::Result<Option<Setup>> {
        let (archive, mut last) = (self.store.archive(), None);
        for episode in archive.all::<Episode>() {
            let own = Some(episode?).filter(|episode| episode.agent == agent);
            last = last.max(own.map(|episode| (episode.last_call_at, episode.last_call)));
        }
        Ok(last.map(|(_, call)| archive.get::<Call>(call)).transpose()?.flatten().map(|call| call.setup))
    }

    /// Rubrics change often and tests are slow, so only one that the source's tasks name can outdate it.
    fn outdated_at(
        self,
        location: &Location,
        Pupil { setup, rubrics }: &Pupil,
        content: &impl serde::Serialize,
    ) -> store::Result<Option<Synthesized>> {
        let (id, mut retired) = (location.source(), BTreeSet::new());
        for task in self.store.get::<Synthesized>(&id)?.into_iter().flat_map(|earlier| earlier.tasks) {
            if let TaskRubric::Drafted(rubric) = self.store.require::<Task>(task)?.rubric {
                retired.extend(rubrics.iter().all(|it| it.id != rubric).then_some(rubric));
            }
        }
        let evidence = digest(&(content, self.config.rules_of(&setup.agent)));
        let next = self.outdated(&id, digest(&(setup, retired)), evidence)?;
        Ok(next.map(|next| Synthesized { location: Some(location.clone()), ..next }))
    }

    async fn synthesize_at(
        self,
        location: &Location,
        material: Material<'_>,
        pupil: &Pupil<'_>,
        next: Synthesized,
    ) -> anyhow::Result<Fate> {
        let side = &stored_side(self.store, &self.config.split, location.split_key())?;
        let origin = Origin { id: &location.source(), material, side, rubrics: pupil.rubrics };
        self.synthesize_source(origin, next).await.map(Fate::Synthesized)
    }

    fn remove_absent(self, harvest: &mut Harvest) -> store::Result<()> {
        let mut count = 0;
        let known = ["document-", "commit-"].into_iter().flat_map(|kind| self.store.with_prefix(kind));
        for synthesized in known {
            let Synthesized { source, location, tasks, .. } = synthesized?;
            let is_unread = location.is_some_and(|it| harvest.unread_tables.contains(&it.table()));
            if !is_unread && !harvest.present.contains(&source) {
                count += tasks.len();
                harvest.withdrawn_batches += self.store.withdraw_batches(&tasks.into_iter().collect())?;
                self.store.remove::<Synthesized>(source)?;
            }
        }
        harvest.remarks.extend((count > 0).then(|| format!("{count} tasks left use with their sources")));
        Ok(())
    }
}

impl Harvest {
    /// Only the store's failure stops the run.
    fn add(&mut self, table: String, fates: anyhow::Result<Fates>) -> anyhow::Result<()> {
        let fates = match fates {
            Ok(fates) => fates,
            Err(error) if error.is::<store::StoreError>() || error.is::<EnvError>() => return Err(error),
            Err(error) => {
                self.remarks.push(format!("{table} was not read: {error:#}"));
                self.unread_tables.insert(table);
                return Ok(());
            }
        };
        let mut remarks: BTreeMap<String, (usize, String)> = BTreeMap::new();
        for (location, fate) in fates {
            self.present.extend((!matches!(fate, Fate::Skipped(_))).then(|| location.source()));
            let remark = match fate {
                Fate::Unchanged => None,
                Fate::Skipped(why) | Fate::Unread(why) => Some(format!("skipped as {why}")),
                Fate::Synthesized(made) => {
                    let remark =
                        made.is_barren.then(|| "gave no task, as `outrigger plugin log` explains".into());
                    self.yields.push(made);
                    remark
                }
            };
            remark.into_iter().for_each(|it| remarks.entry(it).or_insert((0, location.name().into())).0 += 1);
        }
        let say = |(remark, (count, first))| format!("in {table}, {count} {remark} (first: {first})");
        self.remarks.extend(remarks.into_iter().map(say));
        Ok(())
    }
}
