"""What a model is shown, so that it can be its own teacher."""

from outrigger_trainer.chat_request import Message
from outrigger_trainer.sampling.tasks import Task

_REPEAT = "Give exactly the same reply again."


def informed_opening(
    task: Task, opening: list[Message], is_first_reply: bool
) -> list[Message] | None:
    """None if the task tells no more than its opening. It could then teach itself nothing."""
    if is_first_reply and len(task.reference) == 1:
        return _with_reply_to_repeat(opening, Message.model_validate(task.reference[0]))
    return _hinted(opening, task.hint) if task.hint else None


def _with_reply_to_repeat(opening: list[Message], reply: Message) -> list[Message]:
    """A small model that ignores a hint, or a reply quoted by the user, can still repeat itself."""
    results = [
        Message.model_validate({"role": "tool", "tool_call_id": call.id, "content": "OK"})
        for call in reply.tool_calls or []
    ]
    return [*opening, reply, *results, Message(role="user", content=_REPEAT)]


def _hinted(opening: list[Message], hint: str) -> list[Message]:
    """Some chat templates refuse two user's messages in a row, so it joins a last one."""
    if opening[-1].role == "user":
        return [*opening[:-1], Message(role="user", content=f"{opening[-1].text}\n\nHint: {hint}")]
    return [*opening, Message(role="user", content=f"Hint: {hint}")]
