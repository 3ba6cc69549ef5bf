//! What both a cycle and its dry run ask of the sidecar.

use crate::api::CycleRequest;
use crate::cli::client::Client;
use crate::model::{Job, MethodName};
use crate::status::Agenda;

/// The cycle lasts for as long as the result is held.
pub(super) async fn begin_cycle(
    client: &Client,
    method: Option<MethodName>,
) -> anyhow::Result<reqwest::Response> {
    client.open(client.post("cycle").json(&CycleRequest { method })).await
}

/// From episodes to tasks.
pub(super) fn preparing_jobs(agenda: &Agenda) -> Vec<Job> {
    let mut jobs = vec![Job::Mine];
    jobs.extend(
        (agenda.qualified_judges < agenda.judges.max(agenda.tries_own_model.into())).then_some(Job::Qualify),
    );
    jobs.extend((agenda.judges > 0 || agenda.tries_own_model).then_some(Job::Judge));
    jobs.extend([Job::Draft, Job::Simulate, Job::Synthesize]);
    jobs
}
