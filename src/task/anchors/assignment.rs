//! Which sets of anchors an agent should have.

use super::declines::Decline;
use super::kinds::Kind;
use super::long_requests;
use super::survey::Survey;
use crate::config::Config;
use crate::model::{Criterion, Prohibition, StandingRule, TaskId, digest};
use crate::stats;

/// With fewer requests, a kind would often have none on one side.
const FEWEST_PER_KIND: usize = 8;
/// A further set has this many times the requests of the first.
const FURTHER_TIMES: usize = 2;

/// What one set of anchors is written for.
pub(super) enum Subject<'a> {
    Lacking(&'a Kind),
    /// More of a lacking kind, all for the gates. It is written only once a candidate seems to have lost it.
    Further(&'a Kind),
    /// A kind that the traffic has, all for training. Else a model learns that written requests are of the others.
    Common(&'a Kind),
    /// What a standing rule forbids, with some tasks that it allows. All for training.
    Forbidden(Decline, Vec<TaskId>),
    /// A kind that the live checkpoint has learnt, with some of its tasks.
    Learnt(&'a String, Vec<TaskId>),
    /// Requests for a long reply, on the material of these tasks in prose.
    LongReply(Vec<TaskId>),
}

impl Subject<'_> {
    fn purpose(&self) -> &'static str {
        match self {
            Self::Lacking(_) => "lacking",
            Self::Further(_) => "further",
            Self::Common(_) => "common",
            Self::Forbidden(..) => "forbidden",
            Self::Learnt(..) => "learnt",
            Self::LongReply(_) => "long",
        }
    }
}

pub(super) struct Assignment<'a> {
    pub survey: &'a Survey,
    pub subject: Subject<'a>,
    pub requests: usize,
    pub kind: String,
    pub set_id: String,
    pub bans: Vec<Prohibition>,
}

impl<'a> Assignment<'a> {
    /// With more kinds than the limit has room for, the purposes take turns, and so do the tools.
    pub fn all(config: &Config, survey: &'a Survey) -> Vec<Self> {
        let settings = &config.anchors;
        let by_tool = survey.lacking().map(|kind| match kind {
            Kind::NoTool => (None, kind),
            Kind::Tool(tool) | Kind::Value { tool, .. } => (Some(&tool.name), kind),
        });
        let lacking = stats::in_turns(by_tool).into_iter().map(Subject::Lacking);
        let declines = config.rules_of(&survey.target.agent).into_iter().filter_map(Decline::of);
        // Once users try the rule, their own requests teach it.
        let untried = declines.filter(|decline| survey.calling(&decline.instead).is_none());
        let forbidden = untried.filter_map(|decline| {
            survey.calling(&decline.ban.tool).map(|allowed| Subject::Forbidden(decline, allowed))
        });
        let learnt = survey.learnt().map(|(kind, tasks)| Subject::Learnt(kind, tasks));
        let subjects = forbidden
            .chain(lacking)
            .chain(learnt)
            .chain(survey.prose().map(Subject::LongReply))
            .chain(survey.common().map(Subject::Common));
        let mut subjects = stats::in_turns(subjects.map(|subject| (subject.purpose(), subject)));
        let share = settings.max_requests / subjects.len().max(1);
        let requests = settings.per_kind.min(share.max(FEWEST_PER_KIND));
        subjects.truncate(settings.max_requests.checked_div(requests).unwrap_or(0));
        let further = subjects.iter().filter_map(|subject| match subject {
            Subject::Lacking(kind) => Some(Subject::Further(kind)),
            _ => None,
        });
        subjects.extend(Vec::from_iter(further));
        subjects.into_iter().map(|subject| Self::new(config, survey, subject, requests)).collect()
    }

    fn new(config: &Config, survey: &'a Survey, subject: Subject<'a>, requests: usize) -> Self {
        let (kind, requests) = match &subject {
            Subject::Lacking(kind) => (kind.name(), requests),
            Subject::Further(kind) => (kind.name(), FURTHER_TIMES * requests),
            // As many as a lacking kind has for training.
            Subject::Common(kind) => (kind.name(), requests.div_ceil(2)),
            Subject::Forbidden(decline, tasks) => (decline.name.clone(), requests.min(tasks.len())),
            Subject::Learnt(kind, tasks) => ((*kind).clone(), requests.min(tasks.len())),
            Subject::LongReply(tasks) => (long_requests::KIND.into(), requests.min(tasks.len())),
        };
        // A new rule may forbid what an anchor does.
        let rules = config.rules_of(&survey.target.agent);
        let set_id = digest(&(&survey.target, &survey.version, subject.purpose(), &kind, &rules));
        let ban = |rule: StandingRule| match rule.check {
            Some(Criterion::NeverCalls(ban)) => Some(ban),
            _ => None,
        };
        Self { survey, subject, requests, kind, set_id, bans: rules.into_iter().filter_map(ban).collect() }
    }

    /// For a method that trains no weights. Nothing is rehearsed, so a kind's real tasks take the place of some
    /// of its anchors, and a common kind needs none.
    pub fn without_rehearsal(self) -> Option<Self> {
        let requests = match self.subject {
            Subject::Common(_) => return None,
            Subject::Lacking(_) => (self.requests as f64 * self.survey.share_lacking(&self.kind)) as usize,
            _ => self.requests,
        };
        Some(Self { requests: requests.max(FEWEST_PER_KIND).min(self.requests), ..self })
    }

    pub fn is_for_training_alone(&self) -> bool {
        matches!(self.subject, Subject::Common(_) | Subject::Forbidden(..))
    }

    pub fn is_further(&self) -> bool {
        matches!(self.subject, Subject::Further(_))
    }
}
