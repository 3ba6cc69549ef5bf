//! The inbox's routes. An answer does just what the route for that act would.

use axum::Json;
use axum::extract::Path;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::records::Answer as Outcome;
use super::{ApiError, Services, actions, review};
use crate::model::{Hack, HackLabel};
use crate::ops::{self, Answer, Inbox, QuestionKind};
use crate::release::{Act, Order};
use crate::store::{Record, StoreError};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    pub answer: Answer,
    /// These two go on the record of a promotion.
    pub by: Option<String>,
    pub reason: Option<String>,
}

pub async fn list(services: Services) -> Outcome<Inbox> {
    services.blocking(|services| Ok(ops::inbox(&services.runner, &*services.counter.census()?)?)).await
}

/// Gives what follows from the answer, as `effect`.
pub async fn answer(services: Services, Path(id): Path<String>, Json(reply): Json<Reply>) -> Outcome<Value> {
    let (Reply { answer, by, reason }, kind) = (reply, QuestionKind::about(&id));
    let kind = kind.ok_or_else(|| {
        ApiError::bad_request("give the id of an episode, a rubric, a hack or a checkpoint")
    })?;
    let [one, other] = kind.answers();
    if ![one, other].contains(&answer) {
        return Err(ApiError::bad_request(format!("the answer for {id} is `{one}` or `{other}`")));
    }
    let effect = match kind {
        QuestionKind::Episode => {
            let labelling =
                review::Labelling { episode: id, agent: None, failed: Some(answer == Answer::Failed) };
            review::label(services, Json(labelling))
                .await
                .map(|_| format!("it is labelled {answer}; the next `mine` takes that in"))?
        }
        QuestionKind::Rubric if answer == Answer::Approve => review::approve(services, Path(id))
            .await
            .map(|_| "it is in use until a person chooses another".into())?,
        QuestionKind::Rubric => review::retire(services, Path(id))
            .await
            .map(|_| "its failure mode has no rubric, and gets no new draft".into())?,
        QuestionKind::Hack => label_hack(services, id, answer == Answer::Hack).await?.0,
        QuestionKind::Promotion => {
            let act = if answer == Answer::Approve { Act::Approve } else { Act::Decline };
            let (by, reason) = (by.unwrap_or_default(), reason.unwrap_or("answered in the inbox".into()));
            let order =
                Order { act, checkpoint: id, by, reason, force: false, now: false, agent: None, model: None };
            let taken = actions::release(services, Json(order)).await?.0;
            taken.releases.last().map(|it| format!("it is {}", it.step.state())).unwrap_or_default()
        }
    };
    Ok(Json(json!({"effect": effect})))
}

async fn label_hack(services: Services, id: String, is_hack: bool) -> Outcome<String> {
    let label = move |services: &Services| {
        let store = services.store();
        let hack = store.hack(&id)?.ok_or(StoreError::Missing { kind: Hack::TABLE, key: id })?;
        store.put(&HackLabel { hack: hack.id, is_hack, at: chrono::Utc::now() })?;
        store.flush()?;
        Ok(match is_hack {
            true => "any rubric that pays it is held back until it is mended".into(),
            false => "the next `synthesize` tries its rubric again, without it".into(),
        })
    };
    services.blocking(label).await
}
