//! Sorts episodes into failure modes: by lesson, or else by what their findings say or how they are built.

use outrigger_plugin::group::{Assignment, Grouping};
use outrigger_plugin::{FailureMode, Message, MinedEpisode, Models, Role};
use sha2::{Digest, Sha256};

use crate::complaint::Complaint;
use crate::lesson::Lesson;
use crate::prose::{Accepted, ProseLesson, wished_kind};
use crate::unmet::Unmet;
use crate::{descriptions, writer};

/// A complaint joins the nearest mode if the cosine of their embeddings is at least `similarity`.
pub fn group(
    episodes: &[MinedEpisode],
    known: Vec<FailureMode>,
    models: &impl Models,
    similarity: f32,
) -> Grouping {
    let mut sorter = Sorter { known: known.len(), modes: known, assignments: Vec::new() };
    let mut complaints = Vec::new();
    for source in episodes {
        let lessons = Lesson::all(source, Unmet::default());
        let in_words = if lessons.is_empty() { ProseLesson::all(source) } else { Vec::new() };
        in_words.iter().for_each(|lesson| sorter.add_prose_lesson(lesson));
        if lessons.is_empty() && in_words.is_empty() && source.failure_score > 0.5 {
            complaints.extend(Complaint::all(source));
        }
        // An episode counts once in a mode, and its failures come first.
        let (failed, good): (Vec<_>, Vec<_>) = lessons.iter().partition(|lesson| lesson.failed);
        failed.into_iter().chain(good).for_each(|lesson| sorter.add_lesson(source, lesson));
    }
    episodes.iter().for_each(|source| sorter.add_contented(source));
    // A broken rule needs no guess at what it is like.
    let (mut structural, rest): (Vec<_>, Vec<_>) = complaints.iter().partition(|c| c.rule.is_some());
    match embeddings(&rest, models) {
        Some(embeddings) => sorter.add_embedded(&rest, embeddings, models, similarity),
        None => structural.extend(rest),
    }
    for complaint in structural {
        sorter.add_mode(&complaint.key, &complaint.key, descriptions::of_complaint(complaint), Vec::new());
        sorter.add_complaint(complaint, complaint.key.clone());
    }
    Grouping { new_modes: sorter.modes.split_off(sorter.known), assignments: sorter.assignments }
}

struct Sorter {
    /// Those that the host knows, then the new ones.
    modes: Vec<FailureMode>,
    known: usize,
    assignments: Vec<Assignment>,
}

impl Sorter {
    fn add_mode(&mut self, key: &str, name: &str, description: (String, String), centre: Vec<f32>) {
        if self.modes.iter().all(|mode| mode.key != key) {
            self.modes.push(FailureMode {
                key: key.into(),
                name: descriptions::with_lines(name, description),
                centre,
            });
        }
    }

    fn add_lesson(&mut self, source: &MinedEpisode, lesson: &Lesson) {
        let key = lesson.failure_mode();
        self.add_mode(&key, &key, descriptions::of_lesson(lesson), Vec::new());
        self.assignments.push(Assignment {
            episode: source.episode.id.clone(),
            failure_mode: key,
            failed: lesson.failed,
            turn: lesson.turn,
            reference: Some(lesson.action.clone()),
        });
    }

    fn add_prose_lesson(&mut self, lesson: &ProseLesson) {
        let mut add = |key: String, description, turn, reference| {
            self.add_mode(&key, &key, description, Vec::new());
            let episode = lesson.episode.id.clone();
            self.assignments.push(Assignment {
                episode,
                failure_mode: key,
                failed: true,
                turn,
                reference: Some(reference),
            });
        };
        if let Some((key, answer)) = lesson.failure_mode().zip(lesson.answer.as_ref()) {
            add(
                key,
                descriptions::of_wrong_answer(),
                lesson.turn,
                Message::new(Role::Assistant, &answer.text),
            );
        }
        for wish in lesson.wishes() {
            add(wish.key, descriptions::of_wish(wish.manner, lesson.kind()), wish.turn, wish.reference);
        }
    }

    /// A user who was pleased at once speaks against each wish that the reply did not meet.
    fn add_contented(&mut self, source: &MinedEpisode) {
        let Some(Accepted { turn, kind, .. }) = Accepted::of(source).filter(|it| it.turn == it.last) else {
            return;
        };
        let contented = |mode: &FailureMode| Assignment {
            episode: source.episode.id.clone(),
            failure_mode: mode.key.clone(),
            failed: false,
            turn,
            reference: Some(source.episode.messages[turn as usize].clone()),
        };
        self.assignments
            .extend(self.modes.iter().filter(|it| wished_kind(&it.key) == Some(kind)).map(contented));
    }

    fn add_complaint(&mut self, complaint: &Complaint, failure_mode: String) {
        let episode = complaint.source.episode.id.clone();
        if !self.assignments.iter().any(|made| made.episode == episode && made.failure_mode == failure_mode) {
            let turn = complaint.finding.turn;
            self.assignments.push(Assignment { episode, failure_mode, failed: true, turn, reference: None });
        }
    }

    fn add_embedded(
        &mut self,
        complaints: &[&Complaint],
        embeddings: Vec<Vec<f32>>,
        models: &impl Models,
        similarity: f32,
    ) {
        let first_new = self.modes.len();
        let mut keys = Vec::new();
        for (complaint, embedding) in complaints.iter().zip(embeddings) {
            let key = self.nearest(&embedding, similarity).unwrap_or_else(|| {
                let key = key_of(complaint, &embedding);
                self.add_mode(&key, &complaint.key, descriptions::of_complaint(complaint), embedding);
                key
            });
            self.add_complaint(complaint, key.clone());
            keys.push(key);
        }
        let examples = |mode: &FailureMode| {
            let members = complaints.iter().zip(&keys).filter(|(_, key)| **key == mode.key);
            members.map(|(complaint, _)| complaint.excerpt()).collect()
        };
        let founded = &mut self.modes[first_new..];
        let names = writer::names(founded.iter().map(examples).collect(), models);
        for (mode, name) in founded.iter_mut().zip(names) {
            if let Some(name) = name {
                mode.name = name + &mode.name[mode.name.find('\n').unwrap_or(mode.name.len())..];
            }
        }
    }

    fn nearest(&self, embedding: &[f32], similarity: f32) -> Option<String> {
        let comparable = self.modes.iter().filter(|mode| mode.centre.len() == embedding.len());
        let near = comparable.map(|mode| (cosine(&mode.centre, embedding), mode));
        let nearest = near.filter(|(cosine, _)| *cosine >= similarity).max_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map(|(_, mode)| mode.key.clone())
    }
}

/// None if there is no embedder, or it is refused or gives anything but a direction for each text.
fn embeddings(complaints: &[&Complaint], models: &impl Models) -> Option<Vec<Vec<f32>>> {
    if complaints.is_empty() || models.models("embedder").ok()?.is_empty() {
        return None;
    }
    let texts: Vec<_> = complaints.iter().map(|complaint| complaint.description()).collect();
    let embeddings = models.embed("embedder", &texts).ok()?;
    let are_sound = embeddings.iter().all(|embedding| cosine(embedding, embedding).is_finite());
    (embeddings.len() == texts.len() && are_sound).then_some(embeddings)
}

/// From the founding complaint alone, so that a job that is run again gives the same key. The length
/// keeps a new embedder's modes apart from those that it cannot be compared with.
fn key_of(complaint: &Complaint, embedding: &[f32]) -> String {
    let hash = Sha256::digest(format!("{} {}", embedding.len(), complaint.description()));
    format!("like {hash:.12x}")
}

fn cosine(left: &[f32], right: &[f32]) -> f32 {
    let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(l, r)| l * r).sum::<f32>();
    dot(left, right) / (dot(left, left) * dot(right, right)).sqrt()
}
