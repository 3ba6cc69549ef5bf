//! That the result means on a real server what it meant in PEFT is for `tests/full/test_gguf_servers.py`.

use serde_json::{Map, Value, json};

use super::*;

const QUERY: &str = "model.layers.0.self_attn.q_proj";

fn base(architecture: &str, tensors: &[(&str, usize)]) -> BaseModel {
    BaseModel {
        architecture: architecture.into(),
        settings: [(format!("{architecture}.attention.head_count"), 2)].into(),
        tensors: tensors
            .iter()
            .map(|(name, rows)| (format!("blk.0.{name}.weight"), vec![2, *rows]))
            .collect(),
    }
}

fn safetensors(tensors: &[(String, &str, Vec<usize>, Vec<u8>)]) -> Vec<u8> {
    let mut header = Map::new();
    let mut data = Vec::<u8>::new();
    header.insert("__metadata__".into(), json!({"format": "pt"}));
    for (name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header.insert(name.clone(), json!({"dtype": dtype, "shape": shape, "data_offsets": offsets}));
        data.extend(bytes);
    }
    let header = serde_json::to_vec(&header).unwrap();
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

/// Of rank 1, with 2 inputs. Each row of B holds its own number.
fn adapter(module: &str, rows: usize) -> Vec<u8> {
    let counting = |count: usize| (0..count).flat_map(|n| (n as f32).to_le_bytes()).collect();
    safetensors(&[
        (format!("base_model.model.{module}.lora_A.weight"), "F32", vec![1, 2], counting(2)),
        (format!("base_model.model.{module}.lora_B.weight"), "F32", vec![rows, 1], counting(rows)),
    ])
}

fn config(more: Value) -> Vec<u8> {
    let mut config = json!({"peft_type": "LORA", "lora_alpha": 1, "alpha_pattern": {}, "use_dora": false});
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config.to_string().into()
}

/// The values of each lora_b in the converted file, by its projection.
fn converted(module: &str, rows: usize, base: &BaseModel) -> Value {
    let file = convert(&config(json!({})), &adapter(module, rows), base).unwrap();
    let mut head = BaseModel::default();
    let mut rest = &file[..];
    head.read_head(&mut rest).unwrap();
    assert_eq!(head.architecture, base.architecture);
    // Every tensor here fits in one aligned block.
    let blocks = rest[rest.len() % 32..].chunks(32);
    assert_eq!(blocks.len(), head.tensors.len());
    let each = head.tensors.iter().zip(blocks).filter_map(|((name, shape), block)| {
        let values = block.as_chunks().0.iter().take(shape[1]).map(|it| f32::from_le_bytes(*it) as u32);
        Some((
            name.strip_prefix("blk.0.")?.strip_suffix(".weight.lora_b")?.to_owned(),
            values.collect::<Value>(),
        ))
    });
    Value::Object(each.collect())
}

#[test]
fn rotary_pairs_become_neighbours_only_where_the_architecture_has_them_so() {
    let attention = [("attn_q", 8), ("attn_k", 4), ("attn_v", 4)];
    for (architecture, part, rows, expected) in [
        ("llama", "q_proj", 8, json!({"attn_q": [0, 2, 1, 3, 4, 6, 5, 7]})),
        ("granite", "k_proj", 4, json!({"attn_k": [0, 2, 1, 3]})),
        ("llama", "v_proj", 4, json!({"attn_v": [0, 1, 2, 3]})),
        ("qwen3", "k_proj", 4, json!({"attn_k": [0, 1, 2, 3]})),
    ] {
        let module = format!("model.layers.0.self_attn.{part}");
        assert_eq!(converted(&module, rows, &base(architecture, &attention)), expected);
    }
}

#[test]
fn a_fused_projection_is_split_only_if_gguf_splits_it() {
    let fused = "model.layers.0.shared_mlp.input_linear";
    let dense = base("granite", &[("ffn_gate", 2), ("ffn_up", 2)]);
    assert_eq!(converted(fused, 4, &dense), json!({"ffn_gate": [0, 1], "ffn_up": [2, 3]}));
    let sparse = base("granitehybrid", &[("ffn_gate_shexp", 2), ("ffn_up_shexp", 2)]);
    assert_eq!(converted(fused, 4, &sparse), json!({"ffn_gate_shexp": [0, 1], "ffn_up_shexp": [2, 3]}));
    let phi = base("phi3", &[("ffn_up", 4)]);
    assert_eq!(converted("model.layers.0.mlp.gate_up_proj", 4, &phi), json!({"ffn_up": [0, 1, 2, 3]}));
}

#[test]
fn each_type_is_read_and_the_scale_goes_into_b() {
    // 1, -2, 0.5, and the least number above 0 that F16 has.
    let expected = [1.0, -2.0, 0.5, 2f32.powi(-24)];
    for (dtype, bits) in
        [("F16", [0x3c00u16, 0xc000, 0x3800, 0x0001]), ("BF16", [0x3f80, 0xc000, 0x3f00, 0x3380])]
    {
        let bytes: Vec<u8> = bits.iter().flat_map(|it| it.to_le_bytes()).collect();
        let weights = safetensors(&[
            ("x.lora_A.weight".into(), dtype, vec![4, 1], bytes.clone()),
            ("x.lora_B.weight".into(), dtype, vec![1, 4], bytes),
        ]);
        for (is_stabilised, scale) in [(false, 4.0), (true, 8.0)] {
            let config = config(json!({"lora_alpha": 16, "use_rslora": is_stabilised}));
            let Update { a, b } = &peft::read(&config, &weights).unwrap()["x"];
            assert_eq!(a.values, expected);
            assert_eq!(b.values, expected.map(|it| it * scale));
        }
    }
}

#[test]
fn what_cannot_be_converted_is_refused_by_name() {
    let lone = |name: &str, shape, value: f32| {
        safetensors(&[(name.into(), "F32", shape, value.to_le_bytes().into())])
    };
    for (architecture, more, weights, words) in [
        ("rwkv7", json!({}), adapter(QUERY, 8), "the architecture \"rwkv7\""),
        ("llama", json!({"use_dora": true}), adapter(QUERY, 8), "sets use_dora"),
        ("llama", json!({"alpha_pattern": {"q_proj": 2}}), adapter(QUERY, 8), "sets alpha_pattern"),
        ("llama", json!({"peft_type": "IA3"}), adapter(QUERY, 8), "not a LoRA's"),
        ("llama", json!({}), adapter(QUERY, 4), "the served model's is [2, 8]"),
        ("llama", json!({}), adapter("lm_head", 8), "the served model's is missing"),
        ("llama", json!({}), adapter("model.layers.0.mlp.experts.3.up_proj", 8), "GGUF adapters cannot"),
        ("gemma3", json!({}), adapter("model.vision_tower.layers.0.self_attn.q_proj", 8), "adapters cannot"),
        (
            "llama",
            json!({}),
            lone("x.lora_B.weight", vec![1, 1], 0.0),
            "x.lora_B.weight is not one of a pair",
        ),
        ("llama", json!({}), lone("x.bias", vec![1], 0.0), "x.bias is not a matrix"),
        ("llama", json!({}), lone("x.lora_A.weight", vec![1, 1], f32::NAN), "diverged"),
        ("llama", json!({}), safetensors(&[]), "no tensors"),
    ] {
        let error = convert(&config(more), &weights, &base(architecture, &[("attn_q", 8)])).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn damaged_files_give_errors_and_never_a_panic() {
    let base = base("llama", &[("attn_q", 8)]);
    let weights = adapter(QUERY, 8);
    let config = config(json!({}));
    let gguf = convert(&config, &weights, &base).unwrap();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut damaged = |file: &[u8]| {
        let mut file = file.to_vec();
        let place = dice.usize(..file.len());
        file[place] = if dice.bool() { dice.u8(..) } else { dice.u8(b'0'..=b'9') };
        file
    };
    let refused = (0..2000).filter(|_| convert(&config, &damaged(&weights), &base).is_err()).count();
    let unread = (0..2000).filter(|_| BaseModel::default().read_head(&damaged(&gguf)[..]).is_err()).count();
    assert!(refused > 1000 && unread > 200, "{refused} {unread}");
    assert!((0..weights.len()).all(|length| convert(&config, &weights[..length], &base).is_err()));
}
