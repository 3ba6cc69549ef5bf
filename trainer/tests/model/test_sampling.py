import random
from collections import Counter

import pytest
import torch
from tokenizers import Tokenizer, decoders, models
from transformers import (
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

from outrigger_trainer.forward.prefix_cache import PrefixCache
from outrigger_trainer.sampling.sampler import CachedSampler, Generation
from outrigger_trainer.sampling.transformers_sampler import TransformersSampler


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
    # A sequence that is cached whole has its last token run again, for its logits.
    assert computed == [1, 2, 3, 4, 5, 2]


def test_seeded_replies_do_not_depend_on_the_batch_or_the_cache_size(tiny):
    def generations():
        return [Generation([5, 6, seed], max_tokens=6, n=2, seed=seed) for seed in range(8)]

    together, queued = generations(), generations()
    tiny.sampler.finish(together)
    CachedSampler(PrefixCache(tiny.network, 30), {0}).finish(queued)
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
    CachedSampler(tiny.sampler.cache, {best}).finish([free, banned])
    ends = [(g.completions[0].tokens, g.completions[0].finish_reason) for g in (free, banned)]
    assert ends == [([best], "stop"), ([second], "length")]


def test_tokens_bytes_join_into_the_text_with_either_kind_of_vocabulary(tiny):
    text = "a é€\N{SOFT HYPHEN}\N{NO-BREAK SPACE}\n."
    assert b"".join(map(tiny.format.token_bytes, tiny.tokenizer.encode(text))) == text.encode()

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
    tiny.format.tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    assert b"".join(map(tiny.format.token_bytes, range(4))) == ". aé".encode()


def test_the_plain_sampler_gives_the_same_replies(tiny, tiny_folder):
    def generations():
        return [
            Generation([5, 6, 7], max_tokens=9, n=3, seed=1, temperature=0.7, top_p=0.9),
            Generation([8], max_tokens=4, n=2, seed=2, required_starts=[[3, 4], [5]]),
            Generation([5, 9], max_tokens=2, temperature=0, banned_first_tokens=[*range(200)]),
        ]

    stops = set(range(0, 257, 8))
    shared, unshared = generations(), generations()
    CachedSampler(tiny.sampler.cache, stops).finish(shared)
    sampler = TransformersSampler(LlamaForCausalLM.from_pretrained(tiny_folder), 50, stops)
    sampler.step(unshared, one_token=True)
    assert {len(it.tokens) for it in unshared[0].completions} == {1}
    sampler.finish(unshared)

    def replies(generations):
        return [(own.tokens, own.finish_reason) for it in generations for own in it.completions]

    assert replies(unshared) == replies(shared)
    assert {reason for _, reason in replies(unshared)} == {"stop", "length"}
