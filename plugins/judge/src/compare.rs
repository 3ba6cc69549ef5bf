//! Scores a group of subjects against each other, in one prompt.

use outrigger_plugin::object_schema;
use outrigger_plugin::score::{Judgement, Subject};
use serde::Deserialize;
use serde_json::json;

use crate::ask::{Asker, Matter, Prompt, id_of, parse, text_schema};
use crate::transcript::{self, Line, render, shrinkers, size};

const MOST_SUBJECTS: usize = 16;
const TOP_SCORE: u8 = 10;
/// What each score takes of the reply, but for its reason.
const SCORE_TOKENS: usize = 48;

const TASK: &str = "The record holds several attempts, each under its own id, after any opening that they \
    share. For each id, once, give a reason in one sentence and then a score from 0 (wrong) to 10 (no wrong \
    step). If a question follows the record, score how fully the answer is yes. Better attempts score higher, \
    equal ones score the same, and their order means nothing.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    scores: Vec<Score>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Score {
    id: String,
    reason: String,
    score: u8,
}

/// Scores that were given side by side mean nothing apart, so all get one or none does.
pub fn judge(subjects: &[Subject], matter: Matter, asker: &Asker) -> Result<Vec<Judgement>, String> {
    if subjects.len() > MOST_SUBJECTS {
        return Err(format!(
            "{} subjects are too many to compare; give up to {MOST_SUBJECTS}",
            subjects.len()
        ));
    }
    let whole: Vec<_> = subjects.iter().map(transcript::lines).collect();
    let shared = shared_lines(&whole);
    let opening = &whole[0][..shared];
    let attempts: Vec<_> = whole.iter().map(|lines| &lines[shared..]).collect();

    // Each id hangs on all the text, so that no attempt can hold its own or a rival's.
    let everything = id_of(&(whole.iter().map(|lines| render(lines)).collect::<String>() + &matter.line()));
    let ids: Vec<_> = (0..subjects.len()).map(|place| id_of(&format!("{everything} {place}"))).collect();
    let mut record = opening.to_vec();
    for (id, attempt) in ids.iter().zip(attempts) {
        record.push(Line::note("attempt_id", id));
        record.extend_from_slice(attempt);
    }

    let share = asker.reply_tokens() / subjects.len();
    let reason_tokens = share.checked_sub(SCORE_TOKENS).ok_or_else(|| asker.too_long())? / 2;
    let prompt = |record: &[Line]| prompt(record, matter, &ids, reason_tokens);
    let room = asker.room(&prompt(&[]));
    let fitted = shrinkers().map(|shrink| shrink(&record)).find(|record| size(record) <= room);
    let prompt = prompt(&fitted.ok_or_else(|| asker.too_long())?);
    asker.ask(&[&prompt], |_, reply| read(reply, &ids)).remove(0)
}

/// How many lines all the subjects open with, before any is judged.
fn shared_lines(subjects: &[Vec<Line>]) -> usize {
    let is_shared = |(index, line): &(usize, &Line)| {
        !line.is_judged && subjects.iter().all(|lines| lines.get(*index) == Some(line))
    };
    subjects[0].iter().enumerate().take_while(is_shared).count()
}

fn prompt(record: &[Line], matter: Matter, ids: &[String], reason_tokens: usize) -> Prompt {
    let score = object_schema(json!({
        "id": {"type": "string", "enum": ids},
        "reason": text_schema(reason_tokens),
        "score": {"type": "integer", "enum": (0..=TOP_SCORE).collect::<Vec<_>>()},
    }));
    let scores = json!({"type": "array", "items": score, "minItems": ids.len(), "maxItems": ids.len()});
    let text = format!(
        "{}End of record.\n{}Score each of the {} attempts.",
        render(record),
        matter.line(),
        ids.len()
    );
    Prompt { task: TASK, text, schema: object_schema(json!({"scores": scores})) }
}

fn read(reply: &str, ids: &[String]) -> Result<Vec<Judgement>, String> {
    let Verdict { scores } = parse(reply)?;
    if let Some(stray) = scores.iter().find(|score| !ids.contains(&score.id)) {
        return Err(format!("no attempt has the id {:?}", stray.id));
    }
    let judgement = |id: &String| match scores.iter().filter(|score| score.id == *id).collect::<Vec<_>>()[..]
    {
        [] => Err(format!("the id {id} is missing")),
        [Score { score, .. }] if *score > TOP_SCORE => Err(format!("{score} is not from 0 to {TOP_SCORE}")),
        [Score { score, reason, .. }] => Ok(Judgement::new(f64::from(*score) / f64::from(TOP_SCORE), reason)),
        _ => Err(format!("the id {id} is repeated")),
    };
    ids.iter().map(judgement).collect()
}
