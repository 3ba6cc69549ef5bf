import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.worker.leasing import work_once
from outrigger_trainer.worker.worker import Worker

TEMPLATE = (
    "{% if tools %}Tools:{% for it in tools %} {{ it.function.name }}{% endfor %}<end>{% endif %}"
    "{% for m in messages %}"
    "{% if m.role == 'tool' %}user: [{{ m.content }}]{% else %}{{ m.role }}: {{ m.content }}"
    "{% endif %}{% for call in m.tool_calls %}{{ call.function.name }}("
    "{% for name, value in call.function.arguments.items() %}"
    "{{ name }}={{ value | tojson }}{{ '' if loop.last else ', ' }}{% endfor %})"
    "{{ '' if loop.last else '\\n' }}{% endfor %}<end>"
    "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A random three-layer Llama whose tokens are bytes."""
    folder = tmp_path_factory.mktemp("tiny")
    alphabet = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(alphabet),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=512,
        initializer_range=0.2,
        eos_token_id=0,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture
def tiny(tiny_folder):
    return ChatModel(str(tiny_folder))


@pytest.fixture
def events():
    """The lines that the worker would print."""
    return []


@pytest.fixture
def train(admin, client, state, events):
    """Has the worker take the waiting batch, and gives the weights that it registered."""

    def train(recipe, **options):
        assert work_once(Worker(client, lambda **it: events.append(it), state, **options), recipe)
        return load(admin.files["adapter_model.safetensors"])

    return train


@pytest.fixture
def make_adapter(tiny_folder, tmp_path):
    """Saves a random or a fresh adapter, and returns its folder and the plain PEFT model."""

    def make(seed, targets=("q_proj", "down_proj"), fresh=False):
        torch.manual_seed(seed)
        config = LoraConfig(
            r=4, lora_alpha=32, target_modules=list(targets), init_lora_weights=fresh
        )
        adapted = get_peft_model(LlamaForCausalLM.from_pretrained(tiny_folder), config)
        adapted.save_pretrained(tmp_path / str(seed))
        return tmp_path / str(seed), adapted

    return make
