//! Gives each of an adapter's updates the name and the layout of the GGUF tensor that it changes.

use std::collections::BTreeMap;

use super::{BaseModel, ConvertError, Matrix, Update, file, peft};

/// Rotary embeddings turn pairs of a head's rows. transformers pairs row `i` with row `i + half`, and for these
/// architectures GGUF has the rows of q and k reordered so that pairs are neighbours.
const REORDERED: [&str; 7] =
    ["llama", "mistral3", "smollm3", "olmo", "granite", "granitemoe", "granitehybrid"];
/// These keep their projections as transformers has them. Any other architecture may not, and is refused.
const UNCHANGED: [&str; 10] =
    ["qwen2", "qwen2moe", "qwen3", "qwen3moe", "gemma", "gemma2", "gemma3", "phi3", "olmo2", "gpt-oss"];
/// A model that also takes images has its text layers under one of the last two.
const LAYER_PREFIXES: [&str; 3] =
    ["model.layers.", "model.language_model.layers.", "language_model.model.layers."];

/// The GGUF file for PEFT's two files.
pub fn convert(config: &[u8], weights: &[u8], base: &BaseModel) -> Result<Vec<u8>, ConvertError> {
    let is_reordered = is_reordered(base)?;
    let mut converted = BTreeMap::new();
    for (module, Update { a, b }) in peft::read(config, weights)? {
        let names = tensors_of(&module, base).ok_or_else(|| {
            let fix = "train only the attention's projections and the dense or shared MLP's";
            ConvertError::tensor(&module, format!("changes a module that GGUF adapters cannot; {fix}"))
        })?;
        let outputs = b.rows() / names.len();
        for (index, name) in names.iter().enumerate() {
            let served = base.tensors.get(name);
            if served != Some(&vec![a.columns, outputs]) || outputs * names.len() != b.rows() {
                let found = served.map_or("missing".into(), |shape| format!("{shape:?}"));
                return Err(ConvertError::tensor(
                    &module,
                    format!(
                        "is for a {name} of {:?}, and the served model's is {found}; \
                         check that train.weights names the weights that are served",
                        [a.columns, outputs]
                    ),
                ));
            }
            let mut b = b.with_rows(index * outputs..(index + 1) * outputs);
            if is_reordered {
                b = with_pairs_together(b, name, base)?;
            }
            if converted.insert(name.clone(), Update { a: a.clone(), b }).is_some() {
                return Err(ConvertError::tensor(&module, format!("changes {name}, as another does")));
            }
        }
    }
    Ok(file::write_adapter(&base.architecture, &converted))
}

/// An adapter that changes nothing, with which to try a server. It is on the projections that the worker adapts,
/// since Ollama has room for only so many. Only the first has the whole rank, so that the file is small.
pub fn probe(base: &BaseModel, rank: usize) -> Result<Vec<u8>, ConvertError> {
    is_reordered(base)?;
    let zeros = |rows: usize, columns| Matrix { columns, values: vec![0.0; rows * columns] };
    let has_mlp = base.tensors.iter().any(|(name, _)| name.ends_with(".ffn_down.weight"));
    let adapted = if has_mlp {
        ["attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    } else {
        ["attn_output", "attn_q", "attn_k", "attn_v"]
    };
    let mut updates = BTreeMap::new();
    for (name, shape) in &base.tensors {
        let part = name.strip_suffix(".weight").and_then(|name| name.rsplit('.').next()).unwrap_or_default();
        if let (&[inputs @ (1..), outputs], true) = (&shape[..], adapted.contains(&part)) {
            let rank = if updates.is_empty() { rank.max(1) } else { 1 };
            updates.insert(name.clone(), Update { a: zeros(rank, inputs), b: zeros(outputs, rank) });
        }
    }
    if updates.is_empty() {
        return Err(ConvertError::Malformed("the server shows no projection of the model"));
    }
    Ok(file::write_adapter(&base.architecture, &updates))
}

fn is_reordered(BaseModel { architecture, .. }: &BaseModel) -> Result<bool, ConvertError> {
    match architecture.as_str() {
        name if REORDERED.contains(&name) => Ok(true),
        name if UNCHANGED.contains(&name) => Ok(false),
        name => Err(ConvertError::Architecture(name.into())),
    }
}

/// Several if the module fuses them, and then each has an equal share of its rows.
fn tensors_of(module: &str, base: &BaseModel) -> Option<Vec<String>> {
    if module == "lm_head" {
        return Some(vec!["output.weight".into()]);
    }
    let (layer, part) = LAYER_PREFIXES.iter().find_map(|it| module.strip_prefix(it))?.split_once('.')?;
    // With no experts beside it, Granite's shared MLP is stored as an ordinary one.
    let has_experts = base.tensors.contains_key(&format!("blk.{layer}.ffn_up_shexp.weight"));
    let names: &[&str] = match part {
        "self_attn.q_proj" => &["attn_q"],
        "self_attn.k_proj" => &["attn_k"],
        "self_attn.v_proj" => &["attn_v"],
        "self_attn.qkv_proj" => &["attn_qkv"],
        "self_attn.o_proj" => &["attn_output"],
        "mlp.gate_proj" => &["ffn_gate"],
        "mlp.up_proj" | "mlp.gate_up_proj" => &["ffn_up"],
        "mlp.down_proj" => &["ffn_down"],
        "mlp.shared_expert.gate_proj" => &["ffn_gate_shexp"],
        "mlp.shared_expert.up_proj" => &["ffn_up_shexp"],
        "mlp.shared_expert.down_proj" => &["ffn_down_shexp"],
        "mlp.shared_expert_gate" => &["ffn_gate_inp_shexp"],
        "shared_mlp.input_linear" if has_experts => &["ffn_gate_shexp", "ffn_up_shexp"],
        "shared_mlp.input_linear" => &["ffn_gate", "ffn_up"],
        "shared_mlp.output_linear" if has_experts => &["ffn_down_shexp"],
        "shared_mlp.output_linear" => &["ffn_down"],
        "mlp.gate" | "mlp.router" | "block_sparse_moe.gate" | "block_sparse_moe.router.layer" => {
            &["ffn_gate_inp"]
        }
        "mamba.in_proj" => &["ssm_in"],
        "mamba.out_proj" => &["ssm_out"],
        _ => return None,
    };
    Some(names.iter().map(|name| format!("blk.{layer}.{name}.weight")).collect())
}

fn with_pairs_together(b: Matrix, tensor: &str, base: &BaseModel) -> Result<Matrix, ConvertError> {
    let Some(layer) = [".attn_q.weight", ".attn_k.weight"].iter().find_map(|it| tensor.strip_suffix(it))
    else {
        return Ok(b);
    };
    // A head of k is as large as one of q, and q's count is always given.
    let head_size = || {
        let heads = base.settings.get(&format!("{}.attention.head_count", base.architecture))?;
        let query_rows = base.tensors.get(&format!("{layer}.attn_q.weight"))?.get(1)?;
        query_rows.checked_div(usize::try_from(*heads).ok()?)
    };
    let size = head_size().filter(|size| size.is_multiple_of(2) && b.rows().is_multiple_of(*size));
    let size =
        size.ok_or(ConvertError::Malformed("the served model's count of heads is missing or wrong"))?;
    let source = |row: usize| {
        let within = row % size;
        row - within + within / 2 + (within % 2) * size / 2
    };
    Ok(b.with_rows((0..b.rows()).map(source)))
}
