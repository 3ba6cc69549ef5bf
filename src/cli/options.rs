//! The options that many commands share.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;

use crate::config::{Config, Overrides};
use crate::store::DataFolder;

#[derive(Args, Clone)]
pub struct Place {
    /// Where the store and the checkpoints are kept
    #[arg(long, value_name = "DIR", env = "OUTRIGGER_DATA_DIR", default_value = "outrigger-data")]
    data_dir: PathBuf,
    /// A TOML config [default: the one that the data folder was last served with]. A running sidecar's own applies
    #[arg(long, value_name = "FILE", env = "OUTRIGGER_CONFIG")]
    pub config: Option<PathBuf>,
    /// Ask the sidecar at this address instead, with the secret in OUTRIGGER_TOKEN
    #[arg(long, value_name = "URL", env = "OUTRIGGER_ADMIN_URL")]
    pub admin_url: Option<url::Url>,
}

impl Place {
    pub fn folder(&self) -> std::io::Result<DataFolder> {
        DataFolder::new(&self.data_dir)
    }

    /// Without the sidecar's config, an import would skip its privacy settings.
    pub fn config(&self) -> anyhow::Result<Config> {
        let served = std::fs::read(self.folder()?.overrides()).ok().filter(|_| self.config.is_none());
        let overrides = served.map(|json| serde_json::from_slice(&json)).transpose();
        let overrides = overrides.context("the data folder's overrides.json is damaged; delete it")?;
        self.config_over(overrides.unwrap_or_default())
    }

    /// With these under the environment's own overrides.
    pub fn config_over(&self, overrides: Overrides) -> anyhow::Result<Config> {
        let served = std::fs::read(self.folder()?.config_path()).ok().filter(|path| !path.is_empty());
        match (&self.config, served) {
            (None, Some(path)) => Config::load_over(Some(OsStr::from_bytes(&path).as_ref()), overrides)
                .context("this data folder was last served with that config; pass --config to use another"),
            (given, _) => Config::load_over(given.as_deref(), overrides),
        }
    }
}

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub place: Place,
    /// Print JSON, one object to a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Lookup {
    /// Show this one in full instead
    pub id: Option<String>,
    #[command(flatten)]
    pub view: View,
}

/// A file's text, without the mark that some editors put first.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Where a command keeps what it can make again.
pub fn cache_folder(given: Option<PathBuf>) -> Option<PathBuf> {
    std::path::absolute(given.or_else(|| Some(dirs::cache_dir()?.join("outrigger")))?).ok()
}
