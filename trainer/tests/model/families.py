"""A small tokenizer for each model family, with its special tokens and its real chat template."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

GRANITE = "ibm-granite/granite-4.0-350m"
EXAMPLE_TEMPLATE = (
    Path(__file__).parents[3] / "examples/support-desk/support_desk/chat_template.jinja"
)

# Gemma 3's template has no tools, so servers are given one that writes calls as a Python list.
# This goes before the real one, and rewrites the messages to that effect.
PYTHONIC_TOOLS = """
{%- macro calls(message) -%}
    [{%- for call in message.tool_calls -%}
        {{ call.function.name }}(
        {%- for name, value in call.function.arguments.items() -%}
            {{ name }}={{ value | tojson }}{{ "" if loop.last else ", " }}
        {%- endfor -%}
        ){{ "" if loop.last else ", " }}
    {%- endfor -%}]
{%- endmacro -%}
{%- set plain = namespace(messages=[]) -%}
{%- for it in messages -%}
    {%- set listing = "Tools: " ~ tools | tojson ~ "\n" if tools and loop.first else "" -%}
    {%- set text = listing ~ (calls(it) if it.tool_calls else it.content) -%}
    {%- set role = "user" if it.role == "tool" else it.role -%}
    {%- set plain.messages = plain.messages + [{"role": role, "content": text}] -%}
{%- endfor -%}
{%- set messages = plain.messages -%}
"""


@dataclass(frozen=True)
class Vocabulary:
    eos: str
    special: str
    ordinary: str = ""
    """Tokens of their own that decoding never skips."""
    bos: str | None = None


_TAGS = "<tool_call> </tool_call> <tool_response> </tool_response> <think> </think>"
_QWEN = Vocabulary("<|im_end|>", "<|im_start|> <|endoftext|>", _TAGS)
_VOCABULARIES = {
    "qwen3": _QWEN,
    "qwen3_moe": _QWEN,
    "llama3": Vocabulary(
        "<|eot_id|>",
        "<|start_header_id|> <|end_header_id|> <|python_tag|> <|eom_id|>",
        bos="<|begin_of_text|>",
    ),
    "gemma3": Vocabulary("<eos>", "<start_of_turn> <end_of_turn>", bos="<bos>"),
    "gpt_oss": Vocabulary(
        "<|return|>", "<|start|> <|end|> <|message|> <|channel|> <|constrain|> <|call|>"
    ),
    "granite": Vocabulary("<|end_of_text|>", "<|start_of_role|> <|end_of_role|>", _TAGS),
}
_TRL_NAMES = {
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3_instruct_2507",
    "llama3": "llama3_1",
    "gpt_oss": "gptoss",
}
FAMILIES = list(_VOCABULARIES)


def trl_template(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def template_of(family):
    if family == "granite":
        return Path(hf_hub_download(GRANITE, "chat_template.jinja")).read_text(encoding="utf-8")
    if family == "gemma3":
        return PYTHONIC_TOOLS + trl_template("gemma3")
    return trl_template(_TRL_NAMES[family])


def tokenizer_of(family):
    return byte_tokenizer(_VOCABULARIES[family], template_of(family))


def byte_tokenizer(vocabulary, template):
    """Each byte is a token, so a prompt has about as many tokens as characters."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([vocabulary.eos, *vocabulary.special.split()])
    tokenizer.add_tokens(vocabulary.ordinary.split())
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token=vocabulary.bos,
        eos_token=vocabulary.eos,
        pad_token=vocabulary.eos,
        chat_template=template,
    )
