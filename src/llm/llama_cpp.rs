//! `llama-server` takes adapters only as it starts. In router mode it starts a server for each section of its
//! presets file, and reads that file again when asked. So each checkpoint gets a section.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::http::{LlmError, send};
use super::{AdapterError, AdapterToLoad, ModelCard, ModelServer};
use crate::gguf::BaseModel;
use crate::model::CheckpointId;

const ADAPTER_FILE: &str = "adapter.gguf";
/// Of the base model's settings, those that a checkpoint does not share. A secret stays out of the file.
const OWN_SETTINGS: [&str; 8] =
    ["alias", "tags", "host", "port", "load-on-startup", "lora", "api-key", "hf-token"];

#[derive(Deserialize)]
struct Entry {
    id: String,
    #[serde(default)]
    aliases: Vec<String>,
    /// Only a router gives it.
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    /// Its section, with the router's own flags and the file's defaults.
    preset: String,
}

async fn entry(server: &ModelServer, model: &str) -> Result<Option<Entry>, LlmError> {
    let listing = server.listing().await?;
    let entries =
        listing["data"].as_array().into_iter().flatten().filter_map(|it| Entry::deserialize(it).ok());
    Ok(entries
        .into_iter()
        .find(|entry| entry.id == model || entry.aliases.iter().any(|alias| alias == model)))
}

async fn preset(server: &ModelServer, model: &str) -> Result<String, AdapterError> {
    let status = entry(server, model).await?.and_then(|entry| entry.status);
    status.map(|status| status.preset).ok_or_else(|| {
        AdapterError::Setup(format!(
            "llama-server has no preset for {model:?}; start it with --models-preset FILE and no --model, \
             and give FILE a section [{model}] with `model = PATH`"
        ))
    })
}

fn settings(preset: &str) -> impl Iterator<Item = (&str, &str)> {
    preset.lines().filter_map(|line| line.split_once(" = "))
}

pub(super) async fn card(server: &ModelServer, model: &str) -> Result<Option<ModelCard>, LlmError> {
    Ok(entry(server, model).await?.map(|Entry { status, .. }| {
        let preset = status.map(|status| status.preset).unwrap_or_default();
        let file = settings(&preset).find(|(key, _)| *key == "model");
        // So that a relative path is not taken for a name on a hub.
        let root = file.map(|(_, path)| Path::new(".").join(path).to_string_lossy().into());
        ModelCard { id: model.into(), root }
    }))
}

/// Starts the model, if it is not running.
async fn properties(server: &ModelServer, model: &str) -> Result<Value, LlmError> {
    let request = server.beside_version(reqwest::Method::GET, "props");
    let body = send(request.query(&[("model", model), ("autoload", "true")])).await?;
    serde_json::from_slice(&body).or(Err(LlmError::Unreadable))
}

/// The server tells nothing of a model's tensors, so its file is read.
pub(super) async fn base_model(server: &ModelServer, model: &str) -> Result<BaseModel, AdapterError> {
    preset(server, model).await?;
    let presets = presets_file(server)?;
    let path = PathBuf::from(properties(server, model).await?["model_path"].as_str().unwrap_or_default());
    let folder = presets.parent().unwrap_or(presets);
    let beside = folder.join(path.file_name().unwrap_or_default());
    let found = Some(folder.join(&path)).filter(|it| it.is_file()).unwrap_or(beside);
    blocking(move || read_model(&found)).await.map_err(|error| {
        AdapterError::Setup(format!(
            "cannot read the model's file {}: {error}; let outrigger see it there, or beside adapters.presets",
            path.display()
        ))
    })
}

fn read_model(first: &Path) -> io::Result<BaseModel> {
    let mut model = BaseModel::default();
    model.read_head(BufReader::new(File::open(first)?))?;
    let name = first.file_name().unwrap_or_default().to_string_lossy();
    for part in 2..=model.settings.get("split.count").copied().unwrap_or(1) {
        let path = first.with_file_name(name.replace("-00001-of-", &format!("-{part:05}-of-")));
        model.read_head(BufReader::new(File::open(path)?))?;
    }
    Ok(model)
}

pub(super) async fn load(
    server: &ModelServer,
    adapter: &AdapterToLoad<'_>,
    file: Vec<u8>,
) -> Result<(), AdapterError> {
    let name = adapter.name.as_ref();
    let section = section(name, &preset(server, adapter.base).await?, &adapter.folder_as_seen_by(server))?;
    let folder = adapter.folder.clone();
    blocking(move || write_adapter(&folder, &file)).await.map_err(|error| {
        AdapterError::Setup(format!("cannot write {ADAPTER_FILE} in {}: {error}", adapter.folder.display()))
    })?;
    set_section(server, name, section).await?;
    if entry(server, name).await?.is_none() {
        return Err(AdapterError::Setup(
            "llama-server did not take up a new section of adapters.presets; check that its --models-preset is \
             that file, and that it is build 9222 or later"
                .into(),
        ));
    }
    match properties(server, name).await {
        Err(error @ LlmError::Refused { .. }) => Err(AdapterError::Setup(format!(
            "{error}; its log says why. It must be able to read {}, or else say where it can in adapters.folder",
            adapter.folder_as_seen_by(server).display()
        ))),
        started => Ok(started.map(drop)?),
    }
}

pub(super) async fn unload(server: &ModelServer, name: &CheckpointId) -> Result<(), AdapterError> {
    set_section(server, name.as_ref(), String::new()).await
}

/// In one step, since another replica may be reading it.
fn write_adapter(folder: &Path, content: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(ADAPTER_FILE)).map(drop).map_err(|failed| failed.error)
}

fn section(name: &str, base_preset: &str, folder: &Path) -> Result<String, AdapterError> {
    let adapter = folder.join(ADAPTER_FILE).to_string_lossy().into_owned();
    if adapter.contains([',', ';', '#', '"', '\n']) {
        return Err(AdapterError::Setup(format!(
            "llama-server's presets cannot name {adapter:?}; move the data folder to a path without , ; # or \""
        )));
    }
    let mut section = format!("[{name}]\n");
    for (key, value) in settings(base_preset).filter(|(key, _)| !OWN_SETTINGS.contains(key)) {
        section += &format!("{key} = {value}\n");
    }
    let earlier = settings(base_preset).filter(|(key, _)| *key == "lora").map(|(_, files)| files);
    Ok(format!("{section}lora = {}\n", Vec::from_iter(earlier.chain([adapter.as_str()])).join(",")))
}

fn presets_file(server: &ModelServer) -> Result<&Path, AdapterError> {
    let unset = || AdapterError::Setup("set adapters.presets to llama-server's --models-preset file".into());
    server.adapters.presets.as_deref().ok_or_else(unset)
}

/// An empty one removes it.
async fn set_section(server: &ModelServer, name: &str, section: String) -> Result<(), AdapterError> {
    let presets = presets_file(server)?;
    let path = presets.to_owned();
    let name = name.to_owned();
    // In place, since the file may be mounted into a container by itself.
    let rewrite = move || {
        let mut file = File::options().read(true).write(true).open(path)?;
        file.lock()?;
        let mut old = String::new();
        file.read_to_string(&mut old)?;
        let new = without_section(&old, &name) + &section;
        file.rewind()?;
        file.write_all(new.as_bytes())?;
        file.set_len(new.len() as u64)?;
        file.sync_all()
    };
    blocking(rewrite).await.map_err(|error| {
        AdapterError::Setup(format!("cannot change adapters.presets, {}: {error}", presets.display()))
    })?;
    Ok(server.get(&server.upstream.beside_version("models?reload=1")).await.map(drop)?)
}

/// It ends with a line break.
fn without_section(text: &str, name: &str) -> String {
    let heading = format!("[{name}]");
    let mut kept = String::new();
    let mut is_inside = false;
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with('[') {
            is_inside = line.trim() == heading;
        }
        // A comment is the operator's, and may be about the next section.
        if !is_inside || !line.starts_with(|first: char| first == '[' || first.is_alphabetic()) {
            kept += line;
        }
    }
    if kept.is_empty() || kept.ends_with('\n') { kept } else { kept + "\n" }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_has_the_base_models_settings_and_not_its_names() {
        let base =
            "[chat]\nalias = a\nctx-size = 8\nhf-token = secret\nlora = /old.gguf\nmodel = /m.gguf\n\n";
        assert_eq!(
            section("new", base, Path::new("/data")).unwrap(),
            "[new]\nctx-size = 8\nmodel = /m.gguf\nlora = /old.gguf,/data/adapter.gguf\n"
        );
        assert!(section("new", base, Path::new("/a#b")).is_err());
    }

    #[test]
    fn the_operators_lines_outlast_our_section() {
        let text = "; mine\r\n[chat]\r\nmodel = m\r\n[ours]\nlora = x\n\n# next\n[other]\nmodel = n";
        assert_eq!(
            without_section(text, "ours"),
            "; mine\r\n[chat]\r\nmodel = m\r\n\n# next\n[other]\nmodel = n\n"
        );
    }
}
