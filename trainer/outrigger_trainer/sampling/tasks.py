"""Reads a batch's tasks. One long or strange opening is no reason to train on none."""

import logging
from dataclasses import dataclass

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.chat_request import ChatRequest, Json
from outrigger_trainer.command import CommandError
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.rollout import UNPLAYABLE_ERRORS, why_unplayable


@dataclass(frozen=True)
class Task:
    slice: str
    opening: ChatRequest
    reference: list[Json]
    hint: str | None


def read_tasks(
    model: ChatModel, admin: AdminClient, names: list[str], recipe: Recipe
) -> dict[str, Task]:
    """Those whose openings the model can read, by name."""
    tasks, faults = _readable(model, admin, names, recipe)
    if not tasks:
        raise CommandError(
            f"the model can read no task ({faults[0]}); check --max-context and the chat template"
        )
    if faults:
        logging.warning("%d tasks are left out, such as %s", len(faults), faults[0])
    return tasks


def read_rehearsal(
    model: ChatModel, admin: AdminClient, names: list[str], recipe: Recipe
) -> dict[str, Task]:
    """The same, of the anchors and earlier lessons. The control learns from none."""
    is_wanted = recipe.rehearsal and not recipe.shuffle_rewards
    tasks, faults = _readable(model, admin, names if is_wanted else [], recipe)
    if faults:
        logging.warning("%d tasks are not rehearsed, such as %s", len(faults), faults[0])
    return tasks


def _readable(
    model: ChatModel, admin: AdminClient, names: list[str], recipe: Recipe
) -> tuple[dict[str, Task], list[str]]:
    """Also gives why each of the others is left out."""
    tasks = {}
    faults = []
    for name in names:
        try:
            task = admin.task(name)
            sampling = task.get("setup", {}).get("sampling")
            opening = opening_request(model, task["opening"], task["tools"], sampling, recipe)
            model.prepare(opening, may_cut=True)
        except UNPLAYABLE_ERRORS as error:
            faults.append(f"task {name}: {why_unplayable(error)}")
            continue
        tasks[name] = Task(task["slice"], opening, task.get("reference") or [], task.get("hint"))
    return tasks, faults


def opening_request(
    model: ChatModel,
    messages: list[Json],
    tools: list[Json] | None,
    sampling: Json | None,
    recipe: Recipe,
) -> ChatRequest:
    """Keeps those of the agent's settings that shape the prompt or the reply's form.

    Its temperature, cut-offs and penalties are left out. A greedy agent would never explore, and
    the loss takes a reply to be drawn from the model's own probabilities.
    """
    sampling = sampling or {}
    limit = sampling.get("max_completion_tokens") or sampling.get("max_tokens")
    return ChatRequest.model_validate(
        {
            "model": model.name,
            "messages": messages,
            "tools": tools,
            "tool_choice": sampling.get("tool_choice"),
            "chat_template_kwargs": sampling.get("chat_template_kwargs"),
            "reasoning_effort": sampling.get("reasoning_effort"),
            "max_tokens": limit or recipe.reply_tokens,
        }
    )
