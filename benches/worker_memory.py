"""The worker's peak memory in one GRPO step on a long prompt, and an estimate for a 4B model.

Run it with a Python that has trainer/requirements.txt. It uses a GPU if there is one, and else
needs Linux. The model is Qwen3-4B made narrower and shallower, with random weights. The admin API
is scripted. The baseline is one plain PEFT step on one such prompt: in fp32, with every activation
and every logit kept.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

TRAINER = Path(__file__).parents[1] / "trainer"
sys.path[:0] = [str(TRAINER), str(TRAINER / "tests")]

REPLY = 32
GB = 1e9

# Qwen3-4B.
PARAMETERS = 4.02e9
LAYERS = 36
HEAD_WIDTH = 128
WIDTHS = {
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 151_936,
}
ADAPTER_PARAMETERS = 25e6
ESTIMATED_PROMPT = 32_000

TEMPLATE = "{% for it in messages %}{{ it.content }}<end>{% endfor %}"


def save_model(folder: Path, narrower: int, layers: int) -> None:
    """Each byte is a token."""
    torch = import_module("torch")
    tokenizers = import_module("tokenizers")
    transformers = import_module("transformers")
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    bytewise = tokenizers.Tokenizer(
        tokenizers.models.BPE({token: index for index, token in enumerate(alphabet)}, [])
    )
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = transformers.Qwen3Config(
        **{name: width // narrower for name, width in WIDTHS.items()},
        num_hidden_layers=layers,
        head_dim=HEAD_WIDTH,
        max_position_embeddings=40_960,
        tie_word_embeddings=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)


def worker_step(folder: str, prompt: int) -> None:
    admin = import_module("fake_admin").FakeAdmin()
    admin.batch = {"id": "batch", "model": folder, "parent": None, "tasks": ["task"]}
    messages = [{"role": "user", "content": "x" * (prompt - 1)}]
    admin.openings["task"] = {"messages": messages, "sampling": {"max_tokens": REPLY}}
    admin.reward = lambda task, message: len(admin.sent("env/score")) % 2
    with tempfile.TemporaryDirectory() as state:
        sys.argv[1:] = [f"--admin-url={admin.url}", f"--state-dir={state}", "--once", "--steps=1"]
        # A GPU sets the whole cache aside, and a large one would hide how the loss's memory grows.
        sys.argv.append(f"--max-context={prompt + REPLY}")
        import_module("outrigger_trainer.train").main()


def plain_step(folder: str, prompt: int) -> None:
    torch = import_module("torch")
    peft = import_module("peft")
    import_module("outrigger_trainer.worker.training")  # So that both count the same libraries.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    load = import_module("transformers").AutoModelForCausalLM.from_pretrained
    network = load(folder, dtype=torch.float32, use_kernels=False).to(device)
    adapted = peft.get_peft_model(network, peft.LoraConfig(r=16, target_modules="all-linear"))
    tokens = torch.ones(1, prompt + REPLY, dtype=torch.long, device=device)
    adapted(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()


def run_step(kind: str, folder: str, prompt: int) -> None:
    """Prints the peak bytes of this process, or null if the GPU cannot hold the step."""
    torch = import_module("torch")
    try:
        (worker_step if kind == "worker" else plain_step)(folder, prompt)
    except torch.OutOfMemoryError:
        print("null")
        return
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident)


def peak(kind: str, folder: str, prompt: int) -> float:
    # With this, glibc returns each freed tensor at once, so resident memory follows the live ones.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}
    command = [sys.executable, __file__, "--step", kind, folder, str(prompt)]
    output = subprocess.check_output(command, env=environment, text=True)
    return float(json.loads(output.splitlines()[-1]) or "inf")


def size(count: float) -> str:
    return f"{count / GB:.2f} GB" if math.isfinite(count) else "does not fit"


def estimate(bytes_per_token: float, narrower: int, layers: int) -> None:
    """What grows with the prompt is measured. What does not follows from the model's shape."""
    recipe = import_module("outrigger_trainer.recipe").Recipe()
    contexts = import_module("outrigger_trainer.sampling.chat_model").CACHED_CONTEXTS
    branches = import_module("outrigger_trainer.forward.passes").TOKENS_PER_PASS
    tokens = ESTIMATED_PROMPT + branches
    # Each further layer adds only its input, which checkpointing keeps.
    per_token = bytes_per_token * narrower + (LAYERS - layers) * WIDTHS["hidden_size"] * 2
    # In bf16; and the adapter in fp32, with its gradient and Adam's two moments.
    weights = 2 * PARAMETERS + 16 * ADAPTER_PARAMETERS
    # In bf16: the logits, their gradient in parts, and that gradient joined.
    logits = 3 * 2 * branches * WIDTHS["vocab_size"]
    cached_token = 2 * 2 * LAYERS * WIDTHS["num_key_value_heads"] * HEAD_WIDTH
    cache = contexts * recipe.max_context * cached_token
    loss = weights + tokens * per_token + logits
    print(f"\nQwen3-4B at {ESTIMATED_PROMPT:,} tokens of prompt, estimated:")
    print(f"  weights, adapter and optimiser: {weights / GB:.1f} GB")
    print(f"  while sampling, with a cache of {cache / GB:.1f} GB: {(weights + cache) / GB:.1f} GB")
    print(
        f"  in the loss, with {tokens * per_token / GB:.1f} GB of activations and "
        f"{logits / GB:.1f} GB of logits: {loss / GB:.1f} GB"
    )
    print(f"  peak: {max(loss, weights + cache) / (80 * GB):.0%} of an 80 GB GPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--narrower", type=int, choices=(1, 2, 4, 8), default=8, help="times")
    parser.add_argument("--layers", type=int, default=2, help=f"of the model's {LAYERS}")
    parser.add_argument("--prompts", type=int, nargs=2, default=(2_000, 20_000), metavar="TOKENS")
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        kind, folder, prompt = args.step
        run_step(kind, folder, int(prompt))
        return

    torch = import_module("torch")
    chat_model = import_module("outrigger_trainer.sampling.chat_model")
    with tempfile.TemporaryDirectory() as folder:
        save_model(Path(folder), args.narrower, args.layers)
        is_bf16 = chat_model.suits_bf16(chat_model.training_device(), Path(folder))
        where = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU, resident"
        print(f"1/{args.narrower} of the width, {args.layers} layers, on {where}")
        print(f"| prompt | worker, in {'bf16' if is_bf16 else 'fp32'} | plain step |")
        print("| --- | --- | --- |")
        peaks = []
        for prompt in args.prompts:
            peaks.append(peak("worker", folder, prompt))
            plain = peak("plain", folder, prompt)
            print(f"| {prompt:,} | {size(peaks[-1])} | {size(plain)} |", flush=True)
    short, long = args.prompts
    estimate((peaks[1] - peaks[0]) / (long - short), args.narrower, args.layers)


if __name__ == "__main__":
    main()
