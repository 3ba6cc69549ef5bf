"""Finds the tokens of a conversation that a supervised loss is on."""

from outrigger_trainer.chat_request import ChatRequest, Json, Message, RequestError
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.sampling.chat_model import ChatModel


def reply_pairs(model: ChatModel, opening: ChatRequest, transcript: list[Json]) -> list[Pair]:
    """Each reply in `transcript`, as the model would have to sample it, with its prompt."""
    messages = [*opening.messages, *map(Message.model_validate, transcript)]
    pairs = []
    for index in range(len(opening.messages), len(messages)):
        if messages[index].role == "assistant":
            before = messages[:index]
            prompt = model.format.prompt(opening, before)
            reply = model.format.reply(opening, before, messages[index])
            pairs.append(_within_context(model, prompt, reply))
    return pairs


def tool_result_pairs(
    model: ChatModel, opening: ChatRequest, transcript: list[Json], first: int = 0
) -> list[Pair]:
    """Each tool result from message `first` on, as a prompt shows it, with what precedes it."""
    messages = [*opening.messages, *map(Message.model_validate, transcript)]
    pairs = []
    for index, message in enumerate(messages):
        if index < first or message.role != "tool" or not message.content:
            continue
        if pair := model.format.tool_result(opening, messages[: index + 1]):
            pairs.append(_within_context(model, *pair))
    return pairs


def distinct(pairs: list[Pair]) -> list[Pair]:
    """Sorted, so that those with a common prefix are together."""
    unique = sorted({(tuple(prompt), tuple(target)) for prompt, target in pairs})
    return [(list(prompt), list(target)) for prompt, target in unique]


def _within_context(model: ChatModel, prompt: list[int], target: list[int]) -> Pair:
    if len(prompt) + len(target) > model.context:
        raise RequestError(f"the conversation exceeds the context of {model.context}")
    return prompt, target
