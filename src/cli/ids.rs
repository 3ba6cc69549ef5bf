//! A unique part of an id stands for the whole.

use super::client::{Client, segment};
use crate::api::MatchingIds;
use crate::model::kind_and_digits;

const WHOLE_DIGITS: usize = 32;
const FEWEST_DIGITS: usize = 4;
/// So that a mistyped name of an episode, such as an order's number, does not pass for a part of another's id.
const FEWEST_DIGITS_OF_AN_EPISODE: usize = 8;

impl Client {
    /// Anything that is no part of a stored id comes back as it is, for its route to find by name or to refuse.
    /// With no `kind`, an id of any will do.
    pub async fn whole_id(&self, kind: Option<&str>, given: &str) -> anyhow::Result<String> {
        let fewest = if kind == Some("episode") { FEWEST_DIGITS_OF_AN_EPISODE } else { FEWEST_DIGITS };
        // The pages print `task-…d2552e`.
        let part = given.replace('…', "");
        let digits = kind_and_digits(&part).map_or(0, |(_, digits)| digits.len());
        if !(fewest..WHOLE_DIGITS).contains(&digits) {
            return Ok(given.into());
        }
        let of_kind = kind.map(|kind| format!("&kind={kind}")).unwrap_or_default();
        let MatchingIds { ids } = self.get(&format!("ids?part={}{of_kind}", segment(&part))).await?;
        match &ids[..] {
            [] => Ok(given.into()),
            [id] if id.starts_with("episode-") && digits < FEWEST_DIGITS_OF_AN_EPISODE => {
                anyhow::bail!("to name {id}, give at least {FEWEST_DIGITS_OF_AN_EPISODE} of its digits")
            }
            [id] => Ok(id.clone()),
            _ => {
                anyhow::bail!("{given} is a part of several ids, such as {}; give more of it", ids.join(", "))
            }
        }
    }

    /// The same, as one part of a route.
    pub async fn id_segment(&self, kind: &str, given: &str) -> anyhow::Result<String> {
        Ok(segment(&self.whole_id(Some(kind), given).await?))
    }
}
