//! Whether a model server takes adapters, and has room for enough of them.

use serde_json::json;

use super::check::Health;
use crate::config::AdapterProtocol;
use crate::llm::{AdapterError, AdapterToLoad, LlmError, ModelServer};
use crate::model::{CheckpointId, Id, MethodName};
use crate::store::DataFolder;
use crate::train::{CONFIG_FILE, WEIGHTS_FILE};

/// The live one and the canary's.
const NEEDED_AT_ONCE: u64 = 2;
const FOR_CLOSED_MODELS: &str = "for a closed model, set train.method = \"examples\"";

pub(super) enum Loading {
    Tried(Health, String),
    /// As at a hosted service. It has the server's answer, and what would give it one.
    NoRoute(String),
}

impl Loading {
    /// `method` is the operator's. With none, a server that has no route is no fault.
    pub fn finding(self, method: Option<MethodName>) -> (Health, String) {
        match (self, method) {
            (Self::Tried(health, note), _) => (health, note),
            (Self::NoRoute(fault), None) => {
                (Health::Warning, format!("it loads none, so `learn` uses the method `examples`: {fault}"))
            }
            (Self::NoRoute(fault), Some(_)) => (Health::Failed, format!("{fault}; {FOR_CLOSED_MODELS}")),
        }
    }
}

/// Loads an adapter of zeros, from where checkpoints are kept, and takes it out again.
pub(super) async fn loading(
    data: &DataFolder,
    server: &ModelServer,
    model: &str,
    rank: usize,
) -> anyhow::Result<Loading> {
    if !server.adapters.load_command.is_empty() {
        return Ok(Loading::Tried(
            Health::Skipped,
            "adapters.load_command loads them, and is not run for a test".into(),
        ));
    }
    let id = CheckpointId::fresh();
    let config = json!({
        "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": model,
        "r": rank, "lora_alpha": 2 * rank, "target_modules": ["o_proj"], "bias": "none",
    });
    let to_load = AdapterToLoad { name: &id, base: model, folder: data.checkpoint(&id) };
    data.replace(&to_load.folder.join(CONFIG_FILE), config.to_string().as_bytes())?;
    data.replace(&to_load.folder.join(WEIGHTS_FILE), &least_weights(rank))?;
    let loaded = server.load_probe(&to_load, rank).await;
    let unloaded = if loaded.is_ok() { server.unload_adapter(&id).await } else { Ok(()) };
    std::fs::remove_dir_all(&to_load.folder)?;
    Ok(match (loaded, unloaded) {
        (Ok(()), Ok(())) => {
            Loading::Tried(Health::Ok, format!("it loads and unloads an adapter of rank {rank}"))
        }
        (Ok(()), Err(error)) => {
            Loading::Tried(Health::Warning, format!("it took {id} and does not unload it: {error}"))
        }
        (Err(AdapterError::Server(error)), _) => refusal(error, rank, server.adapters.protocol),
        (Err(error), _) => Loading::Tried(Health::Failed, error.to_string()),
    })
}

/// vLLM fails on a file with no tensors, and no route tells the model's sizes. But vLLM pads a tensor that is too
/// small, and SGLang looks at sizes only when a call uses the adapter. So this has one input and one output.
fn least_weights(rank: usize) -> Vec<u8> {
    let name = |half| format!("base_model.model.model.layers.0.self_attn.o_proj.lora_{half}.weight");
    let bytes = 4 * rank;
    let header = json!({
        name("A"): {"dtype": "F32", "shape": [rank, 1], "data_offsets": [0, bytes]},
        name("B"): {"dtype": "F32", "shape": [1, rank], "data_offsets": [bytes, 2 * bytes]},
    });
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    [&(header.len() as u64).to_le_bytes()[..], &header, &vec![0; 2 * bytes]].concat()
}

/// Servers give these faults no codes of their own, so it goes by their words.
fn refusal(error: LlmError, rank: usize, protocol: AdapterProtocol) -> Loading {
    let flags = match protocol {
        AdapterProtocol::Vllm => "start vLLM with --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True",
        AdapterProtocol::Sglang => {
            "start SGLang with --enable-lora, --max-lora-rank and --lora-target-modules all"
        }
        AdapterProtocol::Ollama | AdapterProtocol::LlamaCpp => "read the server's log",
    };
    let LlmError::Refused { status, body, .. } = &error else {
        return Loading::Tried(Health::Failed, format!("{error}; {flags}"));
    };
    let says = |words: &[&str]| {
        !protocol.takes_gguf() && words.iter().any(|word| body.to_lowercase().contains(word))
    };
    let fix = if says(&["no adapter found", "no such file", "does not exist"]) {
        "share the data folder's `checkpoints` with the server, and say where in adapters.folder".into()
    } else if says(&[
        "size mismatch",
        "tensors do not match",
        "expected target modules",
        "is not a lora adapter for",
    ]) {
        return Loading::Tried(
            Health::Ok,
            format!("it reads an adapter of rank {rank}, and refuses only the test's made-up tensors"),
        );
    } else if says(&["rank"]) {
        let more = if protocol == AdapterProtocol::Sglang { ", and --lora-target-modules all" } else { "" };
        format!("start the server with --max-lora-rank {rank} or more{more}")
    } else if protocol == AdapterProtocol::Vllm && matches!(status.as_u16(), 404 | 405) {
        return Loading::NoRoute(format!("{error}; to train weights, {flags}"));
    } else {
        format!("{flags}; {FOR_CLOSED_MODELS}")
    };
    Loading::Tried(Health::Failed, format!("{error}; {fix}"))
}

/// None if the server does not say.
pub(super) async fn room(server: &ModelServer, has_trial: bool) -> Option<(Health, String)> {
    let count = server.adapters_at_once().await?;
    let fix = match server.adapters.protocol {
        _ if count >= NEEDED_AT_ONCE => return Some((Health::Ok, format!("it runs {count} at once"))),
        AdapterProtocol::Vllm => "start it with --max-loras 2 or more",
        AdapterProtocol::Sglang => "start it with --max-loras-per-batch 3 or more",
        AdapterProtocol::LlamaCpp => "start it with --models-max 3 or more",
        AdapterProtocol::Ollama if !has_trial => return None,
        AdapterProtocol::Ollama => {
            "Ollama loads the model afresh at each change, so under load set release.shadow_calls and \
             release.canary_sources to 0"
        }
    };
    let note =
        format!("it runs {count} at once, so the live checkpoint's calls and a trial's take turns; {fix}");
    Some((Health::Warning, note))
}
