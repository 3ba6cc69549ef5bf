"""The exported rows, read by the real `datasets` and TRL. It runs in the demo's environment."""

import json
import math
from pathlib import Path

import pytest
import trl
from datasets import load_dataset
from front_desk import call, result, site_with_a_batch, tools
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def kitchen_episode(table):
    """Another agent's, whose tools and arguments share no shape with the front desk's."""
    order = {"room": f"{table}B", "dishes": [{"name": "soup", "hot": True}], "on": "2031-01-02"}
    messages = [
        {"role": "system", "content": "You run the kitchen."},
        {"role": "user", "content": [{"type": "text", "text": f"Hot soup, {table}B, 2031-01-02"}]},
        call("close_kitchen"),
        result("Closed."),
        {"role": "user", "content": "No, that is wrong"},
        call("cook", **order),
        result("Cooking."),
        {"role": "user", "content": "Thanks"},
    ]
    return {
        "user": f"table {table}",
        "tools": tools(["cook", "close_kitchen"]),
        "messages": messages,
    }


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with site_with_a_batch(folder) as site:
        site.learn(map(kitchen_episode, range(12)), "mine", "draft", "synthesize", agent="kitchen")
        for form in ("sft", "preferences", "tasks"):
            (folder / form).write_text(site.run("export", "--as", form))
    return folder


def load(path, **options):
    cache = str(path.with_name("cache"))
    return load_dataset("json", data_files=str(path), split="train", cache_dir=cache, **options)


@pytest.mark.parametrize("form", ["sft", "preferences", "tasks"])
def test_rows_load_unchanged_though_their_shapes_differ_late_in_the_file(files, form):
    lines = (files / form).read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert {row["agent"] for row in rows} == {"default", "kitchen"}
    # Two rows stand in for the first 10 MiB, which is all that types are inferred from.
    assert list(load(files / form, chunksize=len(lines[0]) + 2)) == rows
    assert list(load(files / form)) == rows


@pytest.fixture(params=["qwen2_5", "llama3_1"])
def tokenizer(request):
    """The tokenizer's own template shows no tools."""
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    template = Path(trl.__file__).with_name("chat_templates") / f"{request.param}.jinja"
    tokenizer.chat_template = template.read_text()
    return tokenizer


def trained(trainer, config, path, tokenizer):
    """The trainer's tokenized rows, after a step on a tiny model."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    folder = str(path.with_name("model"))
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes))
    model.save_pretrained(folder)
    options = {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    arguments = config(output_dir=folder, max_steps=1, per_device_train_batch_size=1, **options)
    trainer = trainer(folder, args=arguments, train_dataset=load(path), processing_class=tokenizer)
    assert math.isfinite(trainer.train().training_loss)
    return trainer.train_dataset


def test_sft_trains_on_replies_alone(files, tokenizer):
    rows = trained(trl.SFTTrainer, trl.SFTConfig, files / "sft", tokenizer)
    taught = [tokenizer.decode([id for id in row["labels"] if id >= 0]) for row in rows]
    assert any('"warm"' in text and '{"room": ' in text for text in taught)
    assert any('"dishes": [{' in text for text in taught)
    assert not any('"lock"' in text or "is warm" in text for text in taught)
    assert all('"description"' in tokenizer.decode(row["input_ids"]) for row in rows)


def test_dpo_prefers_the_right_call(files, tokenizer):
    rows = trained(trl.DPOTrainer, trl.DPOConfig, files / "preferences", tokenizer)
    assert {row["origin"] for row in rows} == {"correction", "rollouts"}
    for row in rows:
        right, wrong = ("warm", "lock") if row["agent"] == "default" else ("cook", "close_kitchen")
        assert f'"{right}"' in tokenizer.decode(row["chosen_ids"])
        assert f'"{wrong}"' in tokenizer.decode(row["rejected_ids"])
