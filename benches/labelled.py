"""What the mining benchmarks share: labelled episodes, and the commands that mine them."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rig import Json


def read_set(path: Path) -> list[Json]:
    """Cuts each episode at its last reply, since a proxy sees nothing after it."""
    episodes = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    for episode in episodes:
        del episode["messages"][replies(episode["messages"])[-1] + 1 :]
    return episodes


def replies(messages: list[Json]) -> list[int]:
    """The turns that the model wrote. A greeting before the user speaks is the agent's code."""
    roles = [message["role"] for message in messages]
    return [turn for turn in range(roles.index("user"), len(roles)) if roles[turn] == "assistant"]


@dataclass
class Commands:
    """The command line, on a data folder inside `scratch`."""

    binary: str
    scratch: Path
    config: str = ""

    def run(self, *words: str) -> bytes:
        config = self.scratch / "outrigger.toml"
        config.write_text(self.config)
        flags = [f"--data-dir={self.scratch / 'data'}", f"--config={config}"]
        return subprocess.check_output([self.binary, *words, *flags])

    def rows(self, noun: str) -> list[Json]:
        return [json.loads(line) for line in self.run(noun, "--json").splitlines()]

    def import_unlabelled(self, episodes: Iterable[Json]) -> Path:
        """Gives the file that was imported."""
        log = self.scratch / "log.jsonl"
        with log.open("w") as lines:
            for episode in episodes:
                seen = {key: episode.get(key) for key in ("id", "user", "tools", "messages")}
                print(json.dumps(seen), file=lines)
        self.run("import", str(log))
        return log

    def mine(self) -> dict[str, Json]:
        """Gives each episode's row, by the id that it was imported with."""
        self.run("run", "mine")
        return {row["external_id"]: row for row in self.rows("episodes")}
