//! A config's text and the environment's overrides, with a mistake traced to its line or its variable.

use std::path::Path;

use anyhow::{Context, anyhow};
use toml::{Table, Value};

use super::{Config, Overrides};

const PREFIX: &str = "OUTRIGGER__";
const SEPARATOR: &str = "__";

impl Config {
    /// The file, if there is one, and then the environment's overrides.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::load_over(path, Overrides::new())
    }

    /// With some overrides from before, where the environment has none of that name.
    pub fn load_over(path: Option<&Path>, mut overrides: Overrides) -> anyhow::Result<Self> {
        overrides.extend(from_environment()?);
        let read = |path: &Path| {
            std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
        };
        let text = path.map(read).transpose()?.unwrap_or_default();
        let mut config = parse(path.unwrap_or("the config".as_ref()), &text, &overrides)?;
        config.overrides = overrides;
        let Some(path) = path else {
            return config.check().map(|()| config).map_err(anyhow::Error::msg);
        };
        let file = std::path::absolute(path)?;
        config.anchor_paths(&file.with_file_name(""));
        config.path = Some(file);
        config.check().map_err(|fault| anyhow::anyhow!("{}: {fault}", path.display()))?;
        Ok(config)
    }
}

fn from_environment() -> anyhow::Result<Overrides> {
    let own = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    own.filter(|(name, _)| name.starts_with(PREFIX))
        .map(|(name, value)| {
            let text = value.into_string().ok().with_context(|| format!("{name} must hold UTF-8 text"))?;
            Ok((name, text))
        })
        .collect()
}

fn parse(path: &Path, text: &str, overrides: &Overrides) -> anyhow::Result<Config> {
    let in_file = |error| anyhow!("{} is not a valid config: {}", path.display(), explained(&error));
    let alone = toml::from_str::<Config>(text);
    if overrides.is_empty() {
        return alone.map_err(in_file);
    }
    let mut table: Table = text.parse().map_err(in_file)?;
    for (name, value) in overrides {
        set(&mut table, &name[PREFIX.len()..], value).with_context(|| format!("{name} names no key"))?;
    }
    table.try_into().map_err(|error: toml::de::Error| match alone {
        // Only the file's own error has a line.
        Err(own) if own.message() == error.message() => in_file(own),
        _ => {
            let names = Vec::from_iter(overrides.keys().map(String::as_str)).join(", ");
            anyhow!("the config is not valid with {names}: {}", explained(&error))
        }
    })
}

/// A variable's name has one case and no hyphens, so it stands for a key of the file that differs only so.
fn set(table: &mut Table, path: &str, text: &str) -> Option<()> {
    let (name, rest) = path.split_once(SEPARATOR).map_or((path, None), |(name, rest)| (name, Some(rest)));
    let is_meant = |key: &&String| key.replace('-', "_").eq_ignore_ascii_case(name);
    let key = table.keys().find(is_meant).cloned().unwrap_or_else(|| name.to_lowercase());
    match rest {
        Some(rest) => set(table.entry(key).or_insert(Table::new().into()).as_table_mut()?, rest, text),
        None => {
            table.insert(key, text.parse().unwrap_or_else(|_| Value::from(text)));
            Some(())
        }
    }
}

/// Adds the nearest of the names that serde says it expected.
fn explained(error: &toml::de::Error) -> String {
    let mut names = error.message().split('`').skip(1).step_by(2);
    let given = names.next().filter(|_| error.message().starts_with("unknown")).map(str::to_lowercase);
    let nearest = given.and_then(|given| {
        names.max_by(|a, b| strsim::jaro_winkler(&given, a).total_cmp(&strsim::jaro_winkler(&given, b)))
    });
    let hint = nearest.map(|name| format!("\ndid you mean `{name}`?")).unwrap_or_default();
    format!("{}{hint}", error.to_string().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(text: &str, overrides: &[(&str, &str)]) -> Result<Config, String> {
        let overrides = overrides.iter().map(|(name, value)| (format!("{PREFIX}{name}"), (*value).into()));
        parse("file".as_ref(), text, &overrides.collect()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_variable_replaces_one_key_and_may_complete_a_table() {
        let text =
            "\u{feff}gate.alpha = 0.01\r\ngate.promote = false\r\n[models.Big-One]\nmodel = 'a'\nroles = []";
        let overrides = [
            ("GATE__PROMOTE", "true"),
            ("GATE__APPROVERS", "['on-call']"),
            ("EPISODES__QUIET", "90s"),
            ("MODELS__BIG_ONE__URL", "http://127.0.0.1:1"),
            ("SCHEDULE__MINE", "0 3 * * *"),
        ];
        let Config { gate, episodes, models, schedule, .. } = with(text, &overrides).unwrap();
        assert_eq!(
            (gate.promote, gate.alpha.get(), &gate.approvers[..]),
            (true, 0.01, &["on-call".into()][..])
        );
        assert_eq!((episodes.quiet.as_secs(), schedule.len()), (90, 1));
        assert_eq!(models["Big-One"].url.to_string(), "http://127.0.0.1:1");
    }

    #[test]
    fn a_mistake_is_blamed_on_its_own_place() {
        for (text, name, parts) in [
            ("", "GATE__PROMOT", ["OUTRIGGER__GATE__PROMOT", "did you mean `promote`?"]),
            ("\ngate.alfa = 0.1", "GATE__PROMOTE", ["line 2", "did you mean `alpha`?"]),
            ("gate.alpha = 0.1", "GATE__ALPHA__MORE", ["OUTRIGGER__GATE__ALPHA__MORE", "names no key"]),
        ] {
            let error = with(text, &[(name, "true")]).unwrap_err();
            assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        }
    }
}
