import random
from collections import Counter

import pytest
import torch
from tokenizers import Tokenizer, decoders, models
from transformers import (
    GraniteConfig,
    GraniteForCausalLM,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen2ForCausalLM,
)

from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.command import CommandError
from outrigger_trainer.prefix_cache import PrefixCache
from outrigger_trainer.sampler import Generation, Sampler


@pytest.fixture
def plain_logits(tiny_folder):
    network = LlamaForCausalLM.from_pretrained(tiny_folder)
    return lambda tokens: network(torch.tensor([tokens])).logits[0, -1].detach()


def test_the_cache_equals_plain_forward_passes_while_it_evicts(tiny, plain_logits):
    cache, rng = PrefixCache(tiny.network, 60), random.Random(0)
    for _ in range(40):
        sequences = [rng.choices([1, 2], [4, 1], k=rng.randint(1, 15)) for _ in range(4)]
        expected = torch.stack([plain_logits(sequence) for sequence in sequences])
        torch.testing.assert_close(cache.next_logits(sequences), expected, atol=1e-4, rtol=0)


def test_a_prompt_longer_than_one_pass_equals_a_plain_forward_pass(tiny, plain_logits):
    prompt = random.Random(0).choices(range(257), k=700)
    actual = tiny.sampler.cache.next_logits([prompt])[0]
    torch.testing.assert_close(actual, plain_logits(prompt), atol=1e-4, rtol=0)


def test_a_shared_prefix_is_computed_once(tiny):
    computed = []
    tiny.network.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: computed.extend(inputs[0][0].tolist())
    )
    tiny.sampler.cache.next_logits([[1, 2, 3], [1, 2, 4]])
    tiny.sampler.cache.next_logits([[1, 2, 3, 5], [1, 2]])
    assert computed == [1, 2, 3, 4, 5]


def test_seeded_replies_do_not_depend_on_the_batch_or_the_cache_size(tiny):
    def generations():
        return [Generation([5, 6, seed], max_tokens=6, n=2, seed=seed) for seed in range(8)]

    together, queued = generations(), generations()
    tiny.sampler.finish(together)
    Sampler(PrefixCache(tiny.network, 30), {0}).finish(queued)
    for left, right in zip(together, queued, strict=True):
        assert [c.tokens for c in left.completions] == [c.tokens for c in right.completions]


def test_samples_follow_temperature_and_top_p(tiny, plain_logits):
    top = (plain_logits([7, 8]) / 0.3).softmax(0).topk(3)
    top_p = float(top.values.sum()) - 1e-3
    generation = Generation([7, 8], max_tokens=1, n=3000, temperature=0.3, top_p=top_p, seed=0)
    tiny.sampler.finish([generation])
    counts = Counter(completion.tokens[0] for completion in generation.completions)
    expected = dict(
        zip(top.indices.tolist(), (top.values / top.values.sum()).tolist(), strict=True)
    )
    assert {token: n / 3000 for token, n in counts.items()} == pytest.approx(expected, abs=0.03)


def test_a_stop_token_ends_a_reply_unless_it_is_banned(tiny, plain_logits):
    best, second = plain_logits([7, 8]).topk(2).indices.tolist()
    free = Generation([7, 8], max_tokens=5, temperature=0)
    banned = Generation([7, 8], max_tokens=1, temperature=0, banned_first_tokens=[best])
    Sampler(tiny.sampler.cache, {best}).finish([free, banned])
    ends = [(g.completions[0].tokens, g.completions[0].finish_reason) for g in (free, banned)]
    assert ends == [([best], "stop"), ([second], "length")]


def test_tokens_bytes_join_into_the_text_with_either_kind_of_vocabulary(tiny):
    text = "a é€\N{SOFT HYPHEN}\N{NO-BREAK SPACE}\n."
    assert b"".join(map(tiny.token_bytes, tiny.tokenizer.encode(text))) == text.encode()

    pieces = [".", "▁a", "<0xC3>", "<0xA9>"]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tiny.tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    assert b"".join(map(tiny.token_bytes, range(4))) == ". aé".encode()


def test_other_architectures_load_only_if_the_cache_gets_them_right(tiny, tmp_path):
    size = {
        "vocab_size": 300,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
    }
    Qwen2ForCausalLM(Qwen2Config(**size)).save_pretrained(tmp_path / "plain")
    GraniteForCausalLM(GraniteConfig(**size, logits_scaling=8.0)).save_pretrained(
        tmp_path / "scaled"
    )
    for name in ("plain", "scaled"):
        tiny.tokenizer.save_pretrained(tmp_path / name)
    assert ChatModel(str(tmp_path / "plain")).context == 4096
    with pytest.raises(CommandError, match="not a plain attention decoder"):
        ChatModel(str(tmp_path / "scaled"))
