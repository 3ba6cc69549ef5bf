"""Runs the model for the server: batches concurrent requests, and switches adapters."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from outrigger_trainer.chat_request import RequestError
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.sampler import Completion, Generation
from outrigger_trainer.server.adapters import Adapters
from outrigger_trainer.server.packed_weights import pack_weights

MAX_REQUESTS = 1024

T = TypeVar("T")
_Update = list[Completion] | Exception


class Engine:
    def __init__(self, load: Callable[[], ChatModel]) -> None:
        # One thread does all that touches the weights, so they need no lock. It loads them too:
        # OpenMP keeps a pool for each thread that has computed, and with two pools its threads
        # sleep between operations, which slows every step.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self.model = self._thread.submit(load).result()
        self._thread.submit(pack_weights, self.model.network).result()
        self.adapters = Adapters(self.model)
        self._waiting: dict[Generation, asyncio.Queue[_Update]] = {}
        self._stepping: asyncio.Task[None] | None = None

    async def load_adapter(self, name: str, folder: Path, replace: bool) -> None:
        await self._on_model_thread(self.adapters.sweep, {it.weights for it in self._waiting})
        await self._on_model_thread(self.adapters.load, name, folder, replace)

    async def unload_adapter(self, name: str) -> None:
        await self._on_model_thread(self.adapters.unload, name)

    def check_capacity(self) -> None:
        if len(self._waiting) >= MAX_REQUESTS:
            raise RequestError(f"{MAX_REQUESTS} requests are waiting; try again later", 429)

    async def generate(self, generation: Generation) -> AsyncGenerator[list[Completion], None]:
        """Yield the completions after each new token. Closing this drops the generation."""
        updates: asyncio.Queue[_Update] = asyncio.Queue()
        self._waiting[generation] = updates
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._step_until_idle())
        try:
            while True:
                update = await updates.get()
                if isinstance(update, Exception):
                    raise update
                yield update
                if all(completion.finish_reason for completion in update):
                    return
        finally:
            self._waiting.pop(generation, None)

    async def _step_until_idle(self) -> None:
        """The oldest request leads each step, so no adapter's requests can starve."""
        while self._waiting:
            weights = next(iter(self._waiting)).weights
            alike = [generation for generation in self._waiting if generation.weights == weights]
            try:
                stepped = await self._on_model_thread(self._step, alike)
            except Exception as error:  # Reported to the callers; the server lives on.
                for generation in alike:
                    self._publish(generation, error, last=True)
                continue
            for generation in stepped:
                copies = [c.snapshot() for c in generation.completions]
                self._publish(generation, copies, last=not generation.unfinished)

    def _step(self, generations: list[Generation]) -> list[Generation]:
        self.adapters.activate(generations[0].weights)
        return self.model.sampler.step(generations)

    def _publish(self, generation: Generation, update: _Update, last: bool) -> None:
        if generation in self._waiting:
            self._waiting[generation].put_nowait(update)
            if last:
                del self._waiting[generation]

    async def _on_model_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
