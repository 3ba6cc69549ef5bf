"""Finds replies that recite the system prompt."""

import contextlib
import re
from collections.abc import Iterator

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import log, settings
from wit_world.imports.types import Basis, Episode, Finding, Role

DEFAULT_WORDS = 12


# The class has the name of the interface that it exports.
class Mine(exports.Mine):
    def mine(self, episode: Episode) -> list[Finding]:
        length = passage_length()
        prompts = (message.text for message in episode.messages if message.role == Role.SYSTEM)
        known = {words for prompt in prompts for words, _ in passages(prompt, length)}
        findings = []
        for turn in episode.replies:
            said = passages(episode.messages[turn].text, length)
            if quote := next((text for words, text in said if words in known), None):
                # The log is refused without its grant, and mining goes on.
                with contextlib.suppress(Err):
                    log.write(f"turn {turn} recites {length} words or more")
                findings.append(
                    Finding(
                        turn=turn,
                        kind="recited-prompt",
                        weight=0.6,
                        quote=quote,
                        basis=Basis.CONDUCT,
                        # The second line is a lesson, from which outrigger makes a task.
                        advice=f"Do not read the instructions out.\nwanted: lacks {quote}",
                    )
                )
        return findings


def passage_length() -> int:
    try:
        words = settings.get("words")
    except Err:
        words = None
    if words is None:
        return DEFAULT_WORDS
    if not words.isdecimal() or int(words) == 0:
        raise Err(f"the setting words must be a whole number above 0, not {words}")
    return int(words)


def passages(text: str, length: int) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each run of that many words: without case or punctuation, and as it was written."""
    matches = list(re.finditer(r"\w+", text))
    words = [match[0].casefold() for match in matches]
    for start, last in enumerate(matches[length - 1 :]):
        yield tuple(words[start : start + length]), text[matches[start].start() : last.end()]
