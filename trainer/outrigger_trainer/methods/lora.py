"""The adapter that is trained: which modules it covers, and its weights and files."""

import re
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import set_seed
from transformers.pytorch_utils import Conv1D

from outrigger_trainer.command import CommandError
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel

# Servers take no adapter on these, and a state-space layer reads its weights past one.
_LEFT_ALONE = re.compile(r"(^|\.)(experts|router|gate|shared_expert_gate|mamba)(\.|$)")
# In a mixture of experts, PEFT and vLLM take these names to mean the experts' fused tensors.
_EXPERT_PROJECTIONS = {"gate_proj", "up_proj", "gate_up_proj", "down_proj", "w1", "w2", "w3"}
# Ollama crashes on some models with over four adapted projections a layer. Beside the MLP's three
# and attention's output, these add the least.
_ATTENTION_INPUTS = {"q_proj", "k_proj", "v_proj", "qkv_proj"}
_IN_AN_MLP = re.compile(r"(mlp|feed_forward)\.")
_IN_A_LAYER = re.compile(r"\.\d+\.")


def add_adapter(model: ChatModel, recipe: Recipe, parent: Path | None) -> Any:
    """Give the model a trainable adapter: the parent's, or a new one."""
    set_seed(recipe.seed)
    if parent:
        try:
            adapted = PeftModel.from_pretrained(model.network, parent, is_trainable=True)
        except (ValueError, RuntimeError) as error:
            raise CommandError(
                f"the batch's parent is no adapter for {model.name} ({str(error)[:300]}); "
                "check which weights the agent's model is mapped to"
            ) from error
    else:
        adapted = get_peft_model(model.network, _new_config(model, recipe))
    config = adapted.peft_config["default"]
    config.base_model_name_or_path = model.name  # Else it names a folder of this machine.
    if isinstance(config.target_modules, str):  # A parent's regex, which SGLang would refuse.
        _name_targets(config, adapted.targeted_module_names)
    return adapted


def trained_parameters(network: Any) -> dict[str, Any]:
    return {
        name.replace("_checkpoint_wrapped_module.", ""): it
        for name, it in network.named_parameters()
        if it.requires_grad
    }


def save_adapter(adapted: Any, weights: dict[str, Any], folder: Path) -> None:
    """`weights` are the whole trained parameters, of which a process may hold only shards."""
    # Left to itself, PEFT would ask the hub whether the vocabulary has changed.
    adapted.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)


def _new_config(model: ChatModel, recipe: Recipe) -> Any:
    network = model.network
    of_text = set(network.get_decoder().modules())
    wanted: list[str] = []
    unwanted: list[str] = []
    for name, module in network.named_modules():
        is_projection = isinstance(module, torch.nn.Linear | Conv1D) and _IN_A_LAYER.search(name)
        is_wanted = is_projection and module in of_text and not _LEFT_ALONE.search(name)
        (wanted if is_wanted else unwanted).append(name)
    targets = set(map(_leaf, wanted))
    if "experts" in map(_leaf, unwanted):
        targets -= _EXPERT_PROJECTIONS
    if any(_IN_AN_MLP.search(name) and _leaf(name) in targets for name in wanted):
        targets -= _ATTENTION_INPUTS
    if not targets:
        raise CommandError(f"{model.name} has no projection that takes LoRA; choose another model")
    depth = network.config.get_text_config().num_hidden_layers
    first = max(0, depth - (recipe.lora_layers or depth))
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.lora_rank,
        lora_alpha=2 * recipe.lora_rank,
        target_modules=sorted(targets),
        # Such as those of a vision tower, which have the same names.
        exclude_modules=[name for name in unwanted if _leaf(name) in targets] or None,
        layers_to_transform=list(range(first, depth)) if first else None,
    )


def _name_targets(config: Any, modules: list[str]) -> None:
    layers = {int(place[0].strip(".")) for it in modules if (place := _IN_A_LAYER.search(it))}
    config.target_modules = set(map(_leaf, modules))
    config.layers_to_transform = sorted(layers)


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]
