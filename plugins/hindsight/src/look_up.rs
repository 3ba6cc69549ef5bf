//! A task from a look-up that its tool bore out, so that it rests on nobody's opinion.

use episode_reader::Step;
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Message, MinedEpisode, mentions, plain};

use crate::arguments::given;
use crate::identifiers::is_identifier;
use crate::one_turn::one_turn;
use crate::trail::Trail;

/// Below this weight, a finding is a faint hint, such as a few replies more than usual.
const DOUBT: f64 = 0.25;
/// A shorter answer, such as `[]` or "no match", says that there is no such record.
const RECORD_BYTES: usize = 40;

/// The user named a record, the agent looked it up at once, the tool gave it, and the user went on. There
/// is none if anything in the episode is in doubt, such as a change that nobody checked.
pub fn task(source: &MinedEpisode, trail: &Trail) -> Option<Task> {
    let is_in_doubt = source.failure_score >= 0.5
        || source.findings.iter().any(|found| found.weight >= DOUBT)
        || trail.since(0).any(Step::alters);
    if is_in_doubt {
        return None;
    }
    let step = trail.look_ups(0).into_iter().next()?;
    let (before, after) = source.episode.messages.split_at(step.turn as usize);
    let request = plain(&before.last()?.persons_words()?);
    let (values, record) = (given(step), plain(step.result_text()));
    let is_named =
        values.iter().all(|it| is_identifier(&step.call.name, it) && mentions(&request, &plain(&it.value)));
    let is_a_record = record.len() >= RECORD_BYTES;
    let is_borne_out = !values.is_empty() && is_named && is_a_record;
    let goes_on = after.iter().any(|message| message.persons_words().is_some());
    (is_borne_out && goes_on && after[0].tool_calls.len() == 1).then(|| {
        let hint = format!("The wanted reply calls {}: the user named the record.", step.call.name);
        one_turn(step.turn, Message::calling(vec![step.call.clone()]), hint, step.call.name.clone())
    })
}
