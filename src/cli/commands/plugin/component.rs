//! A component that a command was pointed to, by its file or by its plugin's folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;

use super::project::{Project, shell_word};
use crate::cli::options::cache_folder;
use crate::cli::output::show;
use crate::config::check_plugin_name;
use crate::plugin::{self, Bench, Inspection};

#[derive(Args)]
pub struct Named {
    /// A plugin's folder, or a .wasm file
    pub plugin: PathBuf,
    /// The plugin's name [default: the one in plugin.toml, or the file's]
    #[arg(long)]
    name: Option<String>,
}

impl Named {
    pub fn read(&self) -> anyhow::Result<Component> {
        Component::read(&self.plugin, self.name.clone())
    }
}

pub struct Component {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Component {
    pub fn read(path: &Path, name: Option<String>) -> anyhow::Result<Self> {
        let (own_name, file, fix) = match path.is_dir().then(|| Project::open(path)).transpose()? {
            Some(project) => (
                project.name.clone(),
                project.component(),
                format!("run `outrigger plugin build {}`", shell_word(path)),
            ),
            None => {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                (
                    stem.to_lowercase().replace('_', "-"),
                    path.into(),
                    "name a plugin's folder or a .wasm file".into(),
                )
            }
        };
        let bytes = plugin::read_component(&file)
            .with_context(|| format!("cannot read {}; {fix}", file.display()))?;
        let name = name.unwrap_or(own_name);
        check_plugin_name(&name).map_err(|fault| anyhow!("{fault}, with --name"))?;
        Ok(Self { name, bytes })
    }

    pub fn bench(&self) -> anyhow::Result<Bench> {
        let cache = cache_folder(std::env::var_os("OUTRIGGER_CACHE_DIR").map(Into::into))
            .map(|it| it.join("compiled"));
        Bench::new(&self.name, &self.bytes, cache.as_deref())
            .with_context(|| format!("cannot load {}", self.name))
    }

    pub fn inspect(&self, as_json: bool) -> anyhow::Result<()> {
        let inspection = self.bench()?.inspection;
        if as_json {
            return show::json(&inspection);
        }
        let Inspection { sha256, bytes, exports, imports } = inspection;
        show::line(&format!(
            "{} ({} KiB)\nsha256   {sha256}\nexports  {}\nimports  {}",
            self.name,
            bytes.div_ceil(1024),
            show::joined(exports),
            if imports.is_empty() { "nothing".into() } else { show::joined(&imports) }
        ))?;
        let uses = |import: &&str| imports.iter().any(|name| name == import);
        let grants: Vec<_> = ["log", "settings", "episodes"].into_iter().filter(uses).collect();
        let mut lines = Vec::from_iter((!grants.is_empty()).then(|| format!("grants = {grants:?}")));
        lines.extend(uses(&"llm").then(|| "roles = []  # The roles of the models that it may ask.".into()));
        if lines.is_empty() {
            return Ok(());
        }
        show::line(&format!(
            "\nThis config grants all that it imports:\n\n[plugin.{}]\n{}",
            self.name,
            lines.join("\n")
        ))
    }
}
