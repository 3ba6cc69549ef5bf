"""One attempt at a task: the model's replies, and the world's answers between them."""

import random
import uuid
from dataclasses import dataclass

from pydantic import ValidationError

from outrigger_trainer.admin_client import (
    AdminClient,
    Answer,
    RolloutForgotten,
    RolloutLost,
    ScoredRollout,
    TaskRefused,
)
from outrigger_trainer.chat_request import (
    ChatRequest,
    Json,
    Message,
    RequestError,
    describe_problems,
)
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.sampler import Completion, Generation

UNPLAYABLE_ERRORS = (ValidationError, RequestError, TaskRefused)
"""What is raised for a task or a turn that cannot be played, however often it is tried."""


@dataclass(frozen=True)
class Turn:
    """A reply, and the very tokens that it was sampled after."""

    prompt: list[int]
    completion: Completion
    messages: list[Message]
    """What the prompt was made from."""


@dataclass(frozen=True)
class Opening:
    """What the rollouts of a group share."""

    task: str
    seed: int
    request: ChatRequest
    generation: Generation
    max_turns: int


class Rollout:
    def __init__(
        self, model: ChatModel, admin: AdminClient, opening: Opening, name: str, seed: str
    ) -> None:
        """The environment must have been reset under `name`. `seed` is for the later turns."""
        self._model = model
        self._admin = admin
        self.opening = opening
        self._request = opening.request
        self._random = random.Random(seed)
        self._exchanges: list[tuple[Json, Answer]] = []
        self.turns: list[Turn] = []
        self.awaited: Generation | None = opening.generation
        """How to sample the next reply, or None once there is none."""
        self.scored = ScoredRollout(name, None, ())
        self.dropped: str | None = None
        """Why it could not be played to its end, if it could not."""
        self.is_unplayable = False
        """Whether that is because the model cannot read it, which no later try would change."""

    @property
    def transcript(self) -> list[Json]:
        """The messages after the opening: each reply, and the world's answer to it."""
        return [it for reply, answer in self._exchanges for it in (reply, *answer.messages)]

    def observed_transcript(self) -> list[Json]:
        """With the tools' results after its last reply, which a task of one turn leaves out."""
        transcript = self.transcript
        is_unanswered = self.opening.max_turns == 1 and transcript[-1].get("tool_calls")
        return transcript + (self._admin.observe(self.scored.id) if is_unanswered else [])

    def reply(self, completion: Completion) -> None:
        """Send the awaited reply to the environment, and have it scored if it was the last."""
        assert self.awaited
        self.turns.append(Turn(self.awaited.prompt, completion, self._request.messages))
        self.awaited = None
        if completion.fault:
            self.dropped = f"task {self.opening.task}: {completion.fault}"
            return
        # One failed sandbox call or one long tool result is no reason to lose a whole run.
        try:
            prompt = self.turns[-1].prompt
            self._step(self._model.format.message(self._request, prompt, completion.tokens))
        except UNPLAYABLE_ERRORS as error:
            self.dropped = f"task {self.opening.task}: {why_unplayable(error)}"
            self.is_unplayable = True
        except RolloutLost as error:
            self.dropped = f"task {self.opening.task}: {error}"

    def _step(self, message: Json) -> None:
        try:
            answer = self._send(message)
        except RolloutForgotten:
            self._replay()
            answer = self._send(message)
        self._exchanges.append((message, answer))
        if answer.done:
            return
        if len(self.turns) < self.opening.max_turns:
            self._await_reply_to([message, *answer.messages])
        else:
            raise TaskRefused(f"it goes on after its {len(self.turns)} turns")

    def _send(self, message: Json) -> Answer:
        answer = self._admin.step(self.scored.id, len(self._exchanges), message)
        if answer.done:
            self.scored = self._admin.score(self.scored.id)
        return answer

    def _replay(self) -> None:
        """Under a new name, since a sandbox may remember an action that the sidecar forgot."""
        name = new_name()
        self.scored = ScoredRollout(name, None, ())
        self._admin.reset(name, self.opening.task, self.opening.seed)
        for turn, (message, answer) in enumerate(self._exchanges):
            if self._admin.step(name, turn, message) != answer:
                raise RolloutLost("outrigger forgot the rollout, and its world has changed since")

    def _await_reply_to(self, messages: list[Json]) -> None:
        conversation = [*self._request.messages, *map(Message.model_validate, messages)]
        changes = {"messages": conversation, "n": 1, "seed": self._random.getrandbits(63)}
        self._request = self._request.model_copy(update=changes)
        self.awaited = self._model.prepare(self._request, may_cut=True)


def new_name() -> str:
    return uuid.uuid4().hex


def why_unplayable(error: Exception) -> str:
    return describe_problems(error.errors()) if isinstance(error, ValidationError) else str(error)
