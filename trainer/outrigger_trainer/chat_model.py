"""A chat model: chat requests to tokens, and tokens to assistant messages."""

import re
from typing import Any

import jinja2
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from outrigger_trainer.chat_request import ChatRequest, Message, RequestError
from outrigger_trainer.command import CommandError
from outrigger_trainer.download import model_folder
from outrigger_trainer.prefix_cache import ATTENTION, PrefixCache
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampler import Completion, Generation, Sampler
from outrigger_trainer.tool_format import Json, parse_reply, plain_messages

CACHED_CONTEXTS = 3
DEFAULT_MAX_TOKENS = 256

# A byte-level vocabulary spells printable bytes as themselves, and numbers the rest from U+0100.
_UNPRINTABLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_UNPRINTABLE_BYTES, start=0x100))


def training_device() -> Any:
    """This process's GPU, if there is one."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


class ChatModel:
    def __init__(
        self, name: str, device: Any = "cpu", max_context: int = Recipe.max_context
    ) -> None:
        folder = model_folder(name)
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            self.network: Any = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, attn_implementation=ATTENTION
            ).to(device)
        except (OSError, ValueError) as error:
            raise CommandError(f"cannot load {folder} ({error}); choose another model") from error
        if not self.tokenizer.chat_template:
            raise CommandError(f"{name} has no chat template; choose an instruction-tuned model")

        self.name = name
        config = self.network.config
        # Within its window, sliding-window attention is plain attention.
        window = getattr(config, "sliding_window", None) or max_context
        self.context = min(max_context, config.max_position_embeddings, window)
        self._cache_tokens = CACHED_CONTEXTS * max_context
        ends = self.network.generation_config.eos_token_id
        stop_tokens = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.sampler = Sampler(PrefixCache(self.network, self._cache_tokens), stop_tokens - {None})
        self._check_architecture()

    def prepare(self, request: ChatRequest, may_cut: bool = False) -> Generation:
        """Tokenise a request, and check it. `may_cut` lowers its token limit to what fits."""
        prompt = self.encode(self.render(request, request.messages))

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
        if request.tool_choice == "required" and not request.tools:
            raise RequestError('tool_choice "required" needs tools')
        # tool_choice steers how a reply starts. The prompt is the same either way, so stays cached.
        starts = self.call_starts(request)
        return Generation(
            prompt,
            max_tokens,
            n=request.n,
            temperature=request.temperature,
            top_p=request.top_p,
            seed=request.seed,
            banned_first_tokens=[s[0] for s in starts] if request.tool_choice == "none" else [],
            required_starts=starts if request.tool_choice == "required" else [],
            wants_raw_logprobs=request.logprobs,
        )

    def render(self, request: ChatRequest, messages: list[Message]) -> str:
        """The prompt for a reply to `messages`, with the request's tools."""
        plain = plain_messages([message.model_dump() for message in messages], request.tool_schemas)
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    plain, tokenize=False, add_generation_prompt=True
                )
            )
        except jinja2.TemplateError as error:
            raise RequestError(
                f"the model's chat template refuses these messages: {error}"
            ) from error

    def call_starts(self, request: ChatRequest) -> list[list[int]]:
        return [self.encode(f"{tool.function.name}(") for tool in request.tools]

    def text(self, completion: Completion) -> str:
        tokens = completion.tokens[:-1] if completion.finish_reason == "stop" else completion.tokens
        return str(
            self.tokenizer.decode(
                tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        )

    def token_bytes(self, token: int) -> bytes:
        """What a token adds to a text, which may be only part of a character."""
        # Some tokenizers drop the space that starts a text, so the token must not come first.
        text = self.tokenizer.decode(
            [*self.encode("."), token], clean_up_tokenization_spaces=False
        ).partition(".")[2]
        piece = self.tokenizer.convert_ids_to_tokens(token)
        if "\N{REPLACEMENT CHARACTER}" not in text or "\N{REPLACEMENT CHARACTER}" in piece:
            return str(text).encode()
        if single_byte := re.fullmatch("<0x(..)>", piece):
            return bytes.fromhex(single_byte[1])
        return str(piece).translate(_TO_LATIN_1).encode("latin-1", errors="replace")

    def message(self, request: ChatRequest, completion: Completion) -> Json:
        return parse_reply(self.text(completion), request.callable_tools)

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def encode_with_spans(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens, and the characters of `text` that each covers."""
        encoded = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return list(encoded["input_ids"]), list(encoded["offset_mapping"])

    @torch.no_grad()
    def _check_architecture(self) -> None:
        """Refuse a model that the cache would get wrong, such as one that rescales its logits."""
        probe = self.encode("One, two, three, four")
        tokens = torch.tensor([probe], device=self.network.device)
        expected = self.network(input_ids=tokens).logits[0, -1].cpu()
        cache = self.sampler.cache
        refusal = CommandError(
            f"{self.name} ({self.network.config.model_type}) is not a plain attention decoder; "
            "choose a Llama-style model"
        )
        try:
            cache.next_logits([probe[:2]])
            actual = cache.next_logits([probe])[0]
        except (RuntimeError, TypeError, AttributeError) as error:
            raise refusal from error
        if not torch.allclose(actual, expected, atol=1e-2):
            raise refusal
