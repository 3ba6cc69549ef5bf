//! Works backwards from a known end, to failure modes, rubrics and tasks. What a user
//! accepted or asked for says what the first reply should have been, unless a standing rule forbids it.

mod arguments;
mod backwards;
mod checks;
mod complaint;
mod corrected;
mod declining;
mod descriptions;
mod end_state;
mod fork;
mod identifiers;
mod lesson;
mod limits;
mod look_up;
mod modes;
mod naming;
mod one_turn;
mod opening;
mod opposition;
mod plan;
mod prose;
mod reported;
mod rubric;
mod tasks;
mod trail;
mod unmet;
mod variants;
mod vouching;
mod wanted;
mod wish;
mod writer;

use outrigger_plugin::{
    Criterion, FailureMode, HostModels, MinedEpisode, Rubric, draft, group, settings, synthesize,
};
use unmet::Unmet;

group::export!(Hindsight);
draft::export!(Hindsight);
synthesize::export!(Hindsight);

const DEFAULT_SIMILARITY: f32 = 0.8;

struct Hindsight;

impl group::Guest for Hindsight {
    fn group(episodes: Vec<MinedEpisode>, modes: Vec<FailureMode>) -> Result<group::Grouping, String> {
        let similarity = similarity(settings::get("similarity").ok().flatten())?;
        Ok(modes::group(&episodes, modes, &HostModels, similarity))
    }
}

impl draft::Guest for Hindsight {
    fn draft(
        mode: FailureMode,
        failed: Vec<MinedEpisode>,
        good: Vec<MinedEpisode>,
    ) -> Result<Vec<Criterion>, String> {
        Ok(rubric::draft(&mode, &failed, &good, &HostModels))
    }
}

impl synthesize::Guest for Hindsight {
    fn synthesize(
        source: synthesize::Source,
        rubrics: Vec<Rubric>,
        parent: Option<synthesize::Parent>,
    ) -> Result<Vec<synthesize::Task>, String> {
        let synthesize::Source::Episode(source) = source else { return Ok(Vec::new()) };
        if let Some(parent) = parent {
            return Ok(variants::of(&source.episode, &parent));
        }
        let is_on = |name, default| flag(name, settings::get(name).ok().flatten(), default);
        let switches = tasks::Switches {
            unmet_requests: match settings::get("unmet_requests").ok().flatten() {
                None => Unmet::UnlessDeclined,
                Some(_) if is_on("unmet_requests", false)? => Unmet::All,
                Some(_) => Unmet::None,
            },
            backwards: is_on("backwards", true)?,
            guards: is_on("guards", true)?,
        };
        tasks::of(&source, &rubrics, switches)
    }
}

fn similarity(setting: Option<String>) -> Result<f32, String> {
    let Some(setting) = setting else { return Ok(DEFAULT_SIMILARITY) };
    let cosine = setting.parse().ok().filter(|cosine| (0.0..=1.0).contains(cosine));
    cosine.ok_or_else(|| format!("the setting `similarity` is {setting:?}; give a number from 0 to 1"))
}

fn flag(name: &str, setting: Option<String>, default: bool) -> Result<bool, String> {
    let Some(setting) = setting else { return Ok(default) };
    setting.parse().map_err(|_| format!("the setting `{name}` is {setting:?}; give true or false"))
}

#[cfg(test)]
mod tests;
