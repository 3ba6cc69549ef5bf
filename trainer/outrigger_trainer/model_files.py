"""The files of a model and of an adapter. A model's come from the Hugging Face hub, once."""

import json
from pathlib import Path

from outrigger_trainer.command import CommandError

WEIGHTS_FILE = "adapter_model.safetensors"
ADAPTER_FILES = ("adapter_config.json", WEIGHTS_FILE)

_NEEDED = [
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "chat_template.jinja",
]


def model_folder(model: str) -> Path:
    """The folder that holds `model`. The network is used only if files are missing."""
    if Path(model).is_dir():
        return Path(model)

    # Imported late, since the hub client reads its environment variables on import.
    from huggingface_hub import constants, errors, snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent
        folder = Path(snapshot_download(model, allow_patterns=_NEEDED))
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise CommandError(
            f"{model} is neither a folder nor a model you can read at {constants.ENDPOINT}; "
            "check the name, and set HF_TOKEN if it is private or gated"
        ) from error
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        raise CommandError(
            f"cannot download {model} from the model hub at {constants.ENDPOINT} "
            f"({error.__cause__ or error}); check the name and the network, set HF_ENDPOINT to a "
            "mirror, or pass a model folder"
        ) from error
    if not _is_complete(folder):
        raise CommandError(
            f"{model} in {folder} lacks safetensors weights or a tokenizer.json; "
            "check that the model hub is reachable, or choose another model"
        )
    return folder


def _is_complete(folder: Path) -> bool:
    """An interrupted download leaves a snapshot with only some of its files."""
    index = folder / "model.safetensors.index.json"
    weights = (
        json.loads(index.read_text())["weight_map"].values()
        if index.exists()
        else ["model.safetensors"]
    )
    return all(
        (folder / name).exists() for name in ["tokenizer.json", "tokenizer_config.json", *weights]
    )
