"""Samples rollouts on a vLLM server, from the very weights that are being trained.

The loss does not correct for numerical differences between vLLM and the worker.
"""

import logging
import os
import shutil
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from outrigger_trainer.chat_request import Json
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.retries import (
    RETRY_WAITS,
    TEMPORARY_STATUSES,
    error_text,
    send_with_retries,
)
from outrigger_trainer.sampling.sampler import Completion, Generation, Sampler

CONCURRENT_REQUESTS = 64
DEADLINE_SECONDS = 600


class VllmSampler:
    """Sends token ids and takes token ids, so the server's chat template plays no part."""

    def __init__(self, url: str, local: Sampler) -> None:
        self._url = url.rstrip("/").removesuffix("/v1")
        self._local = local
        self.adapter = ""
        """The name under which the server has this step's weights."""
        key = os.environ.get("VLLM_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self._http = httpx2.Client(headers=headers, timeout=DEADLINE_SECONDS, trust_env=False)

    def finish(self, generations: list[Generation]) -> None:
        # The few tokens that `tool_choice` constrains are drawn here.
        while constrained := [it for it in generations if it.is_constrained]:
            self._local.step(constrained, one_token=True)
        rows = [
            (it, own, own.random.getrandbits(63)) for it in generations for own in it.unfinished
        ]
        threads = ThreadPoolExecutor(CONCURRENT_REQUESTS)
        try:
            list(threads.map(lambda row: self._complete(*row), rows))
        finally:
            threads.shutdown(cancel_futures=True)

    def _complete(self, generation: Generation, completion: Completion, seed: int) -> None:
        prompt = generation.prompt + completion.tokens
        body = {
            "model": self.adapter,
            "prompt": prompt,
            "max_tokens": generation.max_tokens - len(completion.tokens),
            "temperature": generation.temperature,
            "seed": seed,
            # Unless these are given, the server takes them from the model's generation config.
            "top_p": generation.top_p,
            "top_k": 0,
            "min_p": 0,
            "repetition_penalty": 1,
            "stop_token_ids": sorted(self._local.stop_tokens),
            "logprobs": 0,
            "return_token_ids": True,
        }
        response = self._post("completions", body)
        if response.status_code == 404:
            raise Interrupted(f"vLLM no longer has the step's adapter: {error_text(response)}")
        try:
            reply = self._checked(response).json()
            choice = reply["choices"][0]
        except (ValueError, LookupError, TypeError) as error:
            raise CommandError(f"{response.url} gave no completion; check --vllm-url") from error
        tokens = choice.get("token_ids") or []
        logprobs = (choice.get("logprobs") or {}).get("token_logprobs") or []
        completion.finish_reason = choice.get("finish_reason") or "abort"
        if reply.get("model") != self.adapter:
            completion.fault = f"vLLM answered from {reply.get('model')}, not this step's weights"
        elif not tokens or len(tokens) != len(logprobs):
            completion.fault = f"vLLM gave {len(tokens)} token ids for {len(logprobs)} logprobs"
        elif (choice.get("prompt_token_ids") or prompt) != prompt:
            completion.fault = "vLLM sampled after other tokens than it was sent"
        elif completion.finish_reason not in ("stop", "length"):
            completion.fault = f"vLLM ended a reply with {completion.finish_reason!r}"
        else:
            completion.tokens += tokens
            completion.logprobs += logprobs
        if not completion.tokens:  # TRL needs a row for it, though one with no advantage.
            completion.tokens = [min(self._local.stop_tokens)]
            completion.logprobs = [0.0]

    def load(self, state_folder: Path, save: Callable[[Path], None]) -> str:
        """Gives the adapter's name. The server's cache is keyed on it, so it is always new."""
        self.unload_all(state_folder)  # A killed worker leaves one behind.
        folder = state_folder / "vllm" / f"outrigger-step-{uuid.uuid4().hex}"
        save(folder)
        # With `load_inplace`, vLLM would read the files again at each decoding step.
        body = {"lora_name": folder.name, "lora_path": str(folder)}
        response = self._post("load_lora_adapter", body)
        # The name is new, so it is taken only if a request that was retried had arrived.
        if response.status_code != 400 or "already been loaded" not in response.text:
            self._checked(response)
        return folder.name

    def unload_all(self, state_folder: Path) -> None:
        for folder in state_folder.glob("vllm/outrigger-step-*"):
            try:
                self._post("unload_lora_adapter", {"lora_name": folder.name})
            except CommandError as error:
                logging.warning("%s may still be loaded: %s", folder.name, error)
            shutil.rmtree(folder)

    def _post(self, route: str, body: Json) -> httpx2.Response:
        url = f"{self._url}/v1/{route}"
        try:
            return send_with_retries(self._http, RETRY_WAITS, "POST", url, json=body)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
            raise CommandError(f"{self._url} is not an HTTP URL; fix --vllm-url") from error
        except httpx2.TransportError as error:
            raise Interrupted(
                f"POST {url} failed ({error}); check --vllm-url and that vLLM is running"
            ) from error

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        if response.is_success:
            return response
        cause = f"POST {response.url} got {response.status_code}: {error_text(response)}"
        if response.status_code in (*TEMPORARY_STATUSES, 429):
            raise Interrupted(cause)
        raise CommandError(
            f"{cause}; vLLM needs the batch's model, --enable-lora, "
            "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True and the worker's --state-dir at the same path, "
            "and the worker needs its key in VLLM_API_KEY"
        )
