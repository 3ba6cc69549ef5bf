"""The LoRA adapters loaded into the server's model."""

import itertools
import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from peft import LoraConfig, PeftConfig, inject_adapter_in_model, set_peft_model_state_dict
from peft.functional import delete_adapter, set_adapter
from safetensors.torch import load_file

from outrigger_trainer.chat_request import RequestError
from outrigger_trainer.model_files import ADAPTER_FILES, WEIGHTS_FILE
from outrigger_trainer.sampling.chat_model import ChatModel

MAX_ADAPTERS = 16
BASE_WEIGHTS = ""
# For a request that was accepted, and has yet to reach the engine.
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Adapter:
    folder: Path
    weights: str
    """Its name in PEFT and in the prefix cache. Never reused, so no cache entry goes stale."""


class Adapters:
    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._numbers = itertools.count()
        self._active: str | None = BASE_WEIGHTS
        # Replaced whole on each change, so that other threads may read it.
        self.loaded: dict[str, Adapter] = {}
        self._unloaded_at: dict[Adapter, float] = {}

    def weights_of(self, name: str) -> str:
        if name == self._model.name:
            return BASE_WEIGHTS
        if adapter := self.loaded.get(name):
            return adapter.weights
        raise RequestError(f"The model `{name}` does not exist.", 404)

    def load(self, name: str, folder: Path, replace: bool) -> None:
        if name == self._model.name:
            raise RequestError(f"'{name}' names the base model; choose another lora_name")
        if name in self.loaded and not replace:
            raise RequestError(f"The lora adapter '{name}' has already been loaded.")
        if name not in self.loaded and len(self.loaded) == MAX_ADAPTERS:
            raise RequestError(f"{MAX_ADAPTERS} adapters are loaded; unload one first")
        for file in ADAPTER_FILES:
            if not os.path.isfile(folder / file):
                raise RequestError(f"No adapter found at {folder}: {file} is missing.", 404)

        adapter = Adapter(folder, f"adapter{next(self._numbers)}")
        self._active = None
        try:
            self._inject(adapter)
        except Exception as error:  # PEFT, safetensors and torch each raise their own kinds.
            self._remove(adapter)
            cause = " ".join(str(error).split())[:300]
            raise RequestError(
                f"{folder} is not a LoRA adapter for {self._model.name}: {cause}"
            ) from error
        if name in self.loaded:
            self._unloaded_at[self.loaded[name]] = time.monotonic()
        self.loaded = {**self.loaded, name: adapter}

    def unload(self, name: str) -> None:
        """Frees the name. The weights stay for the requests under way, until a `sweep`."""
        if name not in self.loaded:
            raise RequestError(f"The lora adapter '{name}' cannot be found.", 404)
        self._unloaded_at[self.loaded[name]] = time.monotonic()
        self.loaded = {key: adapter for key, adapter in self.loaded.items() if key != name}

    def sweep(self, in_use: set[str]) -> None:
        for adapter, at in list(self._unloaded_at.items()):
            if adapter.weights not in in_use and time.monotonic() - at > GRACE_SECONDS:
                self._remove(adapter)
                del self._unloaded_at[adapter]

    def activate(self, weights: str) -> None:
        if weights == self._active:
            return
        present = (*self.loaded.values(), *self._unloaded_at)
        if weights not in {BASE_WEIGHTS, *(adapter.weights for adapter in present)}:
            raise RequestError("The model was unloaded while this request was running.", 404)
        set_adapter(self._model.network, [weights] if weights else [], inference_mode=True)
        self._active = weights

    def _inject(self, adapter: Adapter) -> None:
        network = self._model.network
        config = PeftConfig.from_pretrained(str(adapter.folder))
        if not isinstance(config, LoraConfig) or config.bias != "none" or config.modules_to_save:
            raise ValueError("only plain LoRA, which leaves the base weights alone, is served")
        # Some initialisations rewrite the base weights, and the saved values replace them anyway.
        config.init_lora_weights = True
        tensors = load_file(adapter.folder / WEIGHTS_FILE)
        with warnings.catch_warnings(action="ignore"):  # PEFT warns of every second adapter.
            inject_adapter_in_model(config, network, adapter.weights)
        result = set_peft_model_state_dict(network, tensors, adapter.weights)
        missing = [key for key in result.missing_keys if f".{adapter.weights}." in key]
        if missing or result.unexpected_keys:
            raise ValueError(
                f"its tensors do not match, such as {[*missing, *result.unexpected_keys][0]}"
            )
        network.eval()

    def _remove(self, adapter: Adapter) -> None:
        network = self._model.network
        self._active = None
        set_adapter(network, [], inference_mode=True)
        delete_adapter(network, adapter.weights, prefix="lora_")
        getattr(network, "peft_config", {}).pop(adapter.weights, None)
