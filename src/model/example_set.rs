//! A checkpoint of examples, and which of them a call gets.

use std::cell::LazyCell;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::kind_vote::KindVote;
use super::likeness::LikenessIndex;
use super::{Addition, Asked, Asking, CheckpointId, Example, Placement, TaskId};

/// In one checkpoint, besides anchors.
pub const MOST_EXAMPLES: usize = 10_000;
/// How alike a further example must be, as a share of the nearest one's likeness.
const LEAST_SHARE_OF_NEAREST: f32 = 0.5;

/// How a checkpoint's examples are added.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Form {
    pub placement: Placement,
    /// The most that one call gets.
    pub count: usize,
    /// From 0 to 1. A call whose nearest example is less alike gets none.
    pub least_likeness: f32,
    /// From -1 to 1. A call gets none unless it is so much more like its nearest example's kind of request than
    /// like any other.
    pub least_lead: f32,
    /// Whether a call gets examples even if an anchor is the most like it.
    pub near_anchors: bool,
}

impl Form {
    pub fn serves(&self, nearest: Nearest) -> bool {
        nearest.likeness >= self.least_likeness
            && nearest.lead >= self.least_lead
            && (self.near_anchors || !nearest.is_anchor)
    }
}

/// The entry that is most like a call.
#[derive(Clone, Copy)]
pub struct Nearest {
    pub likeness: f32,
    pub lead: f32,
    pub is_anchor: bool,
}

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { placement, count, least_likeness, least_lead, near_anchors } = self;
        let unless = if *near_anchors { "" } else { ", unless an anchor is the most like it" };
        write!(
            formatter,
            "up to {count} {placement}, from a likeness of {least_likeness} and a lead of {least_lead}{unless}"
        )
    }
}

/// What a form did on training tasks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct FormTrial {
    pub form: Form,
    /// The mean reward with it, less that with no examples.
    pub gain: f64,
    /// The same, counting only the tasks on which it earns less.
    pub loss: f64,
    /// The share that it loses of the anchors that pass with no examples.
    pub anchors_lost: f64,
    /// The tokens with it, over those with none.
    pub cost: f64,
    pub tasks: usize,
}

/// All of a checkpoint of examples but their words, which are stored apart so that each can be erased.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExampleChoice {
    /// The prompt or the adapter that it stands on.
    pub beneath: Option<CheckpointId>,
    pub chosen: FormTrial,
    /// Each placement and count that was tried, with the likeness that suited it best.
    pub trials: Vec<FormTrial>,
    /// How many examples it was made with.
    pub kept: usize,
    /// How many tasks could not be made into a safe example.
    pub held_back: usize,
}

/// An example, with what it is found by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExampleEntry {
    /// The same for one user's examples. It means nothing outside its checkpoint.
    pub source: u32,
    /// The request's words, without names and numbers. It has rare ones, so it goes into no call.
    pub key: String,
    /// The kinds of request that its reply shows.
    pub kind: String,
    pub is_anchor: bool,
    /// Of a lesson in prose. It shows a manner, which suits any request of this kind and no other.
    #[serde(default)]
    pub asking: Option<Asking>,
    /// None for one that cannot be shown. A call that is most like it is left alone.
    pub example: Option<Example>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredExample {
    pub checkpoint: CheckpointId,
    pub task: TaskId,
    pub entry: ExampleEntry,
}

/// A checkpoint's examples, ready to be searched. A clone shares them.
#[derive(Clone)]
pub struct ExampleSet(Arc<(Contents, LikenessIndex, KindVote)>);

#[derive(Serialize, Deserialize)]
struct Contents {
    form: Form,
    beneath: Option<CheckpointId>,
    entries: Vec<ExampleEntry>,
}

impl ExampleSet {
    pub fn new(form: Form, beneath: Option<CheckpointId>, entries: Vec<ExampleEntry>) -> Self {
        let index = LikenessIndex::new(entries.iter().map(|entry| entry.key.as_str()));
        let vote = KindVote::new(&index, entries.iter().map(|entry| entry.kind.as_str()));
        Self(Arc::new((Contents { form, beneath, entries }, index, vote)))
    }

    pub fn beneath(&self) -> Option<&CheckpointId> {
        self.0.0.beneath.as_ref()
    }

    pub fn entries(&self) -> &[ExampleEntry] {
        &self.0.0.entries
    }

    /// None if no example is alike enough. `is_offered` tells whether the call has a tool. The examples of
    /// `own_source` are left out.
    pub fn addition(
        &self,
        request: &Asked,
        is_offered: impl Fn(&str) -> bool,
        own_source: Option<u32>,
    ) -> Option<Addition<'_>> {
        let form = self.0.0.form;
        let fits = |index: usize| {
            let ExampleEntry { source, example, .. } = &self.entries()[index];
            let mut calls = example.iter().flat_map(|it| &it.reply.tool_calls);
            own_source != Some(*source) && calls.all(|call| is_offered(&call.function.name))
        };
        let (nearest, examples) = self.nearest(request, form.count, fits)?;
        form.serves(nearest).then_some(Addition { placement: form.placement, examples })
    }

    /// Up to `count` of the entries whose indexes are allowed, each of another user and with the most alike
    /// last.
    pub fn nearest(
        &self,
        request: &Asked,
        count: usize,
        is_allowed: impl Fn(usize) -> bool,
    ) -> Option<(Nearest, Vec<&Example>)> {
        let entries = self.entries();
        let likenesses = self.likenesses(request);
        let mut picked: Vec<usize> = Vec::new();
        while picked.len() < count {
            let mut best = None;
            let first = picked.first().filter(|first| entries[**first].asking.is_none());
            let mut to_beat = first.map_or(0.0, |first| LEAST_SHARE_OF_NEAREST * likenesses[*first]);
            for (index, likeness) in likenesses.iter().enumerate() {
                if *likeness > to_beat
                    && picked.iter().all(|other| entries[*other].source != entries[index].source)
                    && (picked.is_empty() || entries[index].example.is_some())
                    && is_allowed(index)
                {
                    best = Some(index);
                    to_beat = *likeness;
                }
            }
            let Some(best) = best else { break };
            picked.push(best);
        }
        let examples =
            picked.iter().rev().map(|index| entries[*index].example.as_ref()).collect::<Option<_>>()?;
        let first = *picked.first()?;
        let lead = self.0.2.lead(first, &likenesses, is_allowed);
        Some((Nearest { likeness: likenesses[first], lead, is_anchor: entries[first].is_anchor }, examples))
    }

    fn likenesses(&self, Asked { dialogue, ask }: &Asked) -> Vec<f32> {
        let by_dialogue = LazyCell::new(|| self.0.1.likenesses(dialogue));
        let by_ask = LazyCell::new(|| self.0.1.likenesses(ask));
        let asking = Asking::of(ask);
        let likeness = |(index, entry): (usize, &ExampleEntry)| match entry.asking {
            None => by_dialogue[index],
            Some(own) if own == asking => by_ask[index].max(f32::EPSILON),
            Some(_) => 0.0,
        };
        self.entries().iter().enumerate().map(likeness).collect()
    }
}

impl fmt::Debug for ExampleSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} examples", self.entries().len())
    }
}

impl Serialize for ExampleSet {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.0.0.serialize(output)
    }
}

/// The index is made here, so that no call waits for it.
impl<'de> Deserialize<'de> for ExampleSet {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Contents { form, beneath, entries } = Contents::deserialize(input)?;
        Ok(Self::new(form, beneath, entries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Message;

    const ANCHOR: u32 = 100;
    const UNSHOWN_ANCHOR: u32 = 101;

    fn picked(least_likeness: f32, request: &str) -> Vec<String> {
        picked_by(
            Form {
                placement: Placement::Turns,
                count: 5,
                least_likeness,
                least_lead: -1.0,
                near_anchors: true,
            },
            request,
        )
    }

    fn picked_by(form: Form, request: &str) -> Vec<String> {
        let entries = [
            (0, "my parcel is late", "track"),
            (0, "my parcel is very late", "track"),
            (1, "the parcel is late again", "track"),
            (2, "my parcel is late, cancel it", "cancel"),
            (3, "my password", "track"),
            (ANCHOR, "where is the depot", "track"),
            (UNSHOWN_ANCHOR, "a parcel was stolen", "track"),
        ];
        let others = (4..24).map(|source| (source, "hello", "track"));
        let entries = entries.into_iter().chain(others).map(|(source, key, tool)| {
            let reply = Message::assistant(
                String::new(),
                vec![serde_json::from_value(json!({"name": tool})).unwrap()],
            );
            let example = (source != UNSHOWN_ANCHOR).then(|| Example { request: key.into(), reply });
            ExampleEntry {
                source,
                key: key.into(),
                kind: tool.into(),
                is_anchor: source >= ANCHOR,
                asking: None,
                example,
            }
        });
        let set = ExampleSet::new(form, None, entries.collect());
        let set: ExampleSet = serde_json::from_value(json!(set)).unwrap();
        let addition = set.addition(
            &Asked { dialogue: request.into(), ask: String::new() },
            |tool| tool == "track",
            None,
        );
        addition.iter().flat_map(|it| &it.examples).map(|it| it.request.clone()).collect()
    }

    #[test]
    fn a_call_gets_near_examples_of_its_own_tools_and_one_of_each_user() {
        assert_eq!(
            picked(0.5, "My parcel is late again!"),
            ["my parcel is late", "the parcel is late again"]
        );
        assert_eq!(picked(0.0, "my new password for the shop"), ["my password"]);
        assert!(picked(0.9, "my new password for the shop").is_empty());
        assert!(picked(0.0, "xyz").is_empty());
    }

    #[test]
    fn examples_in_prose_go_to_any_request_of_their_kind_and_to_no_other() {
        let entry = |(source, key): (u32, &str)| {
            let example =
                Some(Example { request: key.into(), reply: Message::assistant("Yes".into(), Vec::new()) });
            ExampleEntry {
                source,
                key: key.into(),
                kind: String::new(),
                is_anchor: false,
                asking: Some(Asking::Question),
                example,
            }
        };
        let form = Form {
            placement: Placement::Turns,
            count: 2,
            least_likeness: 0.0,
            least_lead: 0.0,
            near_anchors: true,
        };
        let set =
            ExampleSet::new(form, None, (0..).zip(["pool open", "towels free", "gym"]).map(entry).collect());
        let picked = |ask: &str| {
            let addition =
                set.addition(&Asked { dialogue: "towels free".into(), ask: ask.into() }, |_| true, None);
            Vec::from_iter(addition.iter().flat_map(|it| &it.examples).map(|it| it.request.as_str()))
        };
        assert_eq!(picked("Is there a gym?"), ["pool open", "gym"]);
        assert!(picked("Describe the gym.").is_empty());
    }

    #[test]
    fn a_call_that_is_most_like_an_anchor_may_be_left_alone() {
        assert_eq!(picked(0.0, "which depot"), ["where is the depot"]);
        assert!(picked(0.0, "my parcel was stolen").is_empty());
        let form = Form {
            placement: Placement::Turns,
            count: 1,
            least_likeness: 0.0,
            least_lead: 0.0,
            near_anchors: false,
        };
        assert!(picked_by(form, "which depot").is_empty());
        assert_eq!(picked_by(form, "a password"), ["my password"]);
    }
}
