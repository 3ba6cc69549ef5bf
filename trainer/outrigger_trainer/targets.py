"""Finds the tokens of a conversation that a supervised loss is on."""

from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest, Message, RequestError
from outrigger_trainer.token_tree import Pair
from outrigger_trainer.tool_format import Json

# Stands in for a message's text, to show where a chat template puts it.
_MARK = "\ue000outrigger\ue000"


def reply_pairs(model: ChatModel, opening: ChatRequest, said: list[Json]) -> list[Pair]:
    """Each reply in `said`, as the model would have to sample it, with its prompt."""
    messages = [*opening.messages, *map(Message.model_validate, said)]
    pairs = []
    for index in range(len(opening.messages), len(messages)):
        if messages[index].role == "assistant":
            before = messages[:index]
            prompt = model.encode(model.render(opening, before))
            reply = [
                *model.encode(messages[index].plain_text),
                _end_of_reply(model, opening, before),
            ]
            pairs.append(_within_context(model, prompt, reply))
    return pairs


def tool_result_pairs(
    model: ChatModel, opening: ChatRequest, said: list[Json], first: int = 0
) -> list[Pair]:
    """Each tool result from message `first` on, as a prompt shows it, with what precedes it."""
    messages = [*opening.messages, *map(Message.model_validate, said)]
    pairs = []
    for index, message in enumerate(messages):
        if index < first or message.role != "tool" or not message.content:
            continue
        text = model.render(opening, messages[: index + 1])
        marked = model.render(opening, [*messages[:index], Message(role="tool", content=_MARK)])
        before, found, after = marked.rpartition(_MARK)
        if not (found and text.startswith(before) and text.endswith(after)):
            raise RequestError("the model's chat template does not keep a tool's result in place")
        tokens, spans = model.encode_with_spans(text)
        start, end = len(before), len(text) - len(after)
        if inside := [i for i, (left, right) in enumerate(spans) if left < end and right > start]:
            result = tokens[inside[0] : inside[-1] + 1]
            pairs.append(_within_context(model, tokens[: inside[0]], result))
    return pairs


def distinct(pairs: list[Pair]) -> list[Pair]:
    """Sorted, so that those with a common prefix are together."""
    unique = sorted({(tuple(prompt), tuple(target)) for prompt, target in pairs})
    return [(list(prompt), list(target)) for prompt, target in unique]


def _end_of_reply(model: ChatModel, opening: ChatRequest, before: list[Message]) -> int:
    """The stop token that the template writes after a reply, which need not be the tokenizer's."""
    text = model.render(opening, [*before, Message(role="assistant", content=_MARK)])
    after = model.encode(text.rpartition(_MARK)[2])
    stops = (token for token in after if token in model.sampler.stop_tokens)
    return int(next(stops, model.tokenizer.eos_token_id))


def _within_context(model: ChatModel, prompt: list[int], target: list[int]) -> Pair:
    if len(prompt) + len(target) > model.context:
        raise RequestError(f"the conversation exceeds the context of {model.context}")
    return prompt, target
