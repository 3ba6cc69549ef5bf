//! Reads an adapter as PEFT saves it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ConvertError, Matrix, Update};

/// Each of these changes what the tensors mean.
const FOREIGN_SETTINGS: [&str; 6] = [
    "use_dora",
    "use_qalora",
    "alpha_pattern",
    "layer_replication",
    "alora_invocation_tokens",
    "target_parameters",
];
const NOT_SAFETENSORS: ConvertError = ConvertError::Malformed("its weights are not a whole safetensors file");

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (usize, usize),
}

/// By the name of the module that each changes, such as `model.layers.0.self_attn.q_proj`.
pub(super) fn read(config: &[u8], weights: &[u8]) -> Result<BTreeMap<String, Update>, ConvertError> {
    let config: Value = serde_json::from_slice(config).unwrap_or_default();
    let alpha = config["lora_alpha"].as_f64().filter(|_| config["peft_type"] == "LORA");
    let alpha = alpha.ok_or(ConvertError::Malformed("its config is not a LoRA's, with a `lora_alpha`"))?;
    if let Some(key) = FOREIGN_SETTINGS.into_iter().find(|key| is_set(&config[key])) {
        return Err(ConvertError::Setting(key));
    }
    let mut matrices = matrices(weights)?;
    let mut updates = BTreeMap::new();
    while let Some((name, a)) = matrices.pop_first() {
        let module = name.strip_suffix(".lora_A.weight");
        let b = module.and_then(|module| matrices.remove(&format!("{module}.lora_B.weight")));
        let Some((module, mut b)) = module.zip(b).filter(|(_, b)| b.columns == a.rows()) else {
            return Err(ConvertError::tensor(&name, "is not one of a pair of lora_A and lora_B of one rank"));
        };
        let rank = a.rows() as f64;
        let scale = alpha / if is_set(&config["use_rslora"]) { rank.sqrt() } else { rank };
        b.values.iter_mut().for_each(|value| *value *= scale as f32);
        updates.insert(module.trim_start_matches("base_model.model.").into(), Update { a, b });
    }
    if updates.is_empty() {
        return Err(ConvertError::Malformed("it has no tensors"));
    }
    Ok(updates)
}

fn is_set(setting: &Value) -> bool {
    match setting {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

/// A safetensors file is the length of its JSON header, the header, and the values.
fn matrices(file: &[u8]) -> Result<BTreeMap<String, Matrix>, ConvertError> {
    let (header, data) = file
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?))
        .ok_or(NOT_SAFETENSORS)?;
    let mut header: Map<String, Value> = serde_json::from_slice(header).or(Err(NOT_SAFETENSORS))?;
    header.remove("__metadata__");
    let mut matrices = BTreeMap::new();
    for (name, entry) in header {
        let Entry { dtype, shape, data_offsets: (start, end) } =
            serde_json::from_value(entry).or(Err(NOT_SAFETENSORS))?;
        let values = decode(&dtype, data.get(start..end).ok_or(NOT_SAFETENSORS)?)
            .ok_or_else(|| ConvertError::tensor(&name, format!("is {dtype}; save it as F32, BF16 or F16")))?;
        let [rows @ (1..), columns @ (1..)] = shape[..] else {
            return Err(ConvertError::tensor(&name, "is not a matrix; train only lora_A and lora_B"));
        };
        if rows.checked_mul(columns) != Some(values.len()) {
            return Err(NOT_SAFETENSORS);
        }
        if !values.iter().all(|value| value.is_finite()) {
            return Err(ConvertError::tensor(&name, "holds NaN or infinity, so its training diverged"));
        }
        matrices.insert(name, Matrix { columns, values });
    }
    Ok(matrices)
}

fn decode(dtype: &str, bytes: &[u8]) -> Option<Vec<f32>> {
    let halves = bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
    Some(match dtype {
        "F32" => bytes.as_chunks().0.iter().map(|four| f32::from_le_bytes(*four)).collect(),
        "BF16" => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
        "F16" => halves.map(from_f16).collect(),
        _ => return None,
    })
}

fn from_f16(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3ff) / 1024.0;
    let size = match i32::from((bits >> 10) & 0x1f) {
        0 => fraction * 2f32.powi(-14),
        31 => f32::NAN,
        exponent => (1.0 + fraction) * 2f32.powi(exponent - 15),
    };
    if bits >> 15 == 0 { size } else { -size }
}
