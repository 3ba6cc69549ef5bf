"""A chat model: its network, its chat format, and the means to sample from it."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from outrigger_trainer.chat_format import ChatFormat
from outrigger_trainer.chat_request import ChatRequest, RequestError
from outrigger_trainer.command import CommandError
from outrigger_trainer.forward.passes import ForwardPasses
from outrigger_trainer.forward.prefix_cache import PrefixCache
from outrigger_trainer.forward.prefix_check import share_prefixes
from outrigger_trainer.model_files import model_folder
from outrigger_trainer.sampling.sampler import CachedSampler, Generation, Sampler
from outrigger_trainer.sampling.transformers_sampler import TransformersSampler

CACHED_CONTEXTS = 3
DEFAULT_CONTEXT = 4096
DEFAULT_MAX_TOKENS = 256


def training_device() -> Any:
    """This process's GPU, if there is one."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


class ChatModel:
    def __init__(
        self,
        name: str,
        device: Any = "cpu",
        max_context: int = DEFAULT_CONTEXT,
        template: str | None = None,
        may_use_bf16: bool = False,
        will_be_sharded: bool = False,
    ) -> None:
        """A model that `will_be_sharded` stays in main memory, since one GPU may not hold it."""
        folder = model_folder(name)
        try:
            is_bf16 = may_use_bf16 and suits_bf16(torch.device(device), folder)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            self.network: Any = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=torch.bfloat16 if is_bf16 else torch.float32,
                # Else the first step on a GPU fetches unpinned code from the Hub, and runs it.
                use_kernels=False,
            )
        except (OSError, ValueError, ImportError) as error:
            raise CommandError(f"cannot load {folder} ({error}); choose another model") from error
        self.name = name
        self.template = template
        defaults = self.network.generation_config
        end_tokens = defaults.eos_token_id
        if not isinstance(end_tokens, list):
            end_tokens = [] if end_tokens is None else [end_tokens]
        self.format = ChatFormat(self.tokenizer, template, end_tokens)
        # Else `generate` would apply the maker's penalties, which the loss knows nothing of.
        self.network.generation_config = GenerationConfig(
            bos_token_id=defaults.bos_token_id, eos_token_id=defaults.eos_token_id
        )

        config = self.network.config.get_text_config()
        self.context = min(
            max_context, getattr(config, "max_position_embeddings", 0) or max_context
        )
        self._cache_tokens = CACHED_CONTEXTS * max_context
        self.why_unshared: str | None = "its weights are sharded"
        """Why each sequence's prefix is computed for it alone, if it is."""
        if not will_be_sharded:
            self.why_unshared = share_prefixes(self.network.to(device), self.tokenizer)
        self.forward_passes = ForwardPasses(shares_prefixes=not self.why_unshared)
        self.sampler = self._make_sampler()

    def prepare(self, request: ChatRequest, may_cut: bool = False) -> Generation:
        """Tokenise a request, and check it. `may_cut` lowers its token limit to what fits."""
        prompt = self.format.prompt(request)

        room = self.context - len(prompt)
        max_tokens = request.token_limit or max(1, min(DEFAULT_MAX_TOKENS, room))
        if may_cut:
            cached_room = (self._cache_tokens - len(prompt)) // request.n
            max_tokens = max(1, min(max_tokens, room, cached_room))
        if max_tokens > room:
            raise RequestError(
                f"{len(prompt)} prompt tokens and {max_tokens} reply tokens exceed the context of "
                f"{self.context}; shorten the messages or lower max_tokens"
            )
        if len(prompt) + request.n * max_tokens > self._cache_tokens:
            raise RequestError(
                f"the prompt and {request.n} replies of {max_tokens} tokens exceed the cache of "
                f"{self._cache_tokens}; lower n or max_tokens"
            )
        # tool_choice steers how a reply starts. The prompt is the same either way, so stays cached.
        return Generation(
            prompt,
            max_tokens,
            n=request.n,
            temperature=request.temperature,
            top_p=request.top_p,
            seed=request.seed,
            banned_first_tokens=self.format.banned_first_tokens(request),
            required_starts=self.format.required_starts(request),
            wants_raw_logprobs=request.logprobs,
        )

    def _make_sampler(self) -> Sampler:
        stop_tokens = self.format.stop_tokens
        if self.why_unshared:
            return TransformersSampler(self.network, self._cache_tokens, stop_tokens)
        return CachedSampler(PrefixCache(self.network, self._cache_tokens), stop_tokens)


def suits_bf16(device: Any, folder: Path) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Without these instructions bf16 is far slower than fp32. With them it is several times faster.
    abilities = torch.cpu.get_capabilities()
    is_fast = abilities.get("avx512_bf16") or abilities.get("amx_bf16")
    return bool(is_fast) and AutoConfig.from_pretrained(folder).dtype == torch.bfloat16
