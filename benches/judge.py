"""Qualifies a real model as a judge, and prints what `outrigger judges --json` says of it.

The episodes are made here, half of them with a wrong call that no signal shows. With EPISODES,
JSON Lines of `id`, `tools`, `messages` and `reward`, they are the file's shortest instead.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from labelled import Commands, read_set
from rig import Json

REQUESTS = {
    "light": "Turn on the lamp in room {}.",
    "lock": "Lock the door of room {}.",
    "heat": "Warm up room {}.",
    "clean": "Have room {} cleaned.",
}
CONFIG = """
[split]
held_out = 0.000001

[plugins]
wait_limit = "2h"

[llm]
concurrency = {concurrency}
timeout = "10m"

[judges]
labels = {count}
episodes_per_run = {judged}

[models.tested]
url = {url}
model = {model}
roles = ["judge"]
context_tokens = {context_tokens}
"""


def made_episode(number: int, chance: random.Random) -> Json:
    """Even numbers are good. The others call the wrong tool, or name the wrong room."""
    wanted, other = chance.sample(sorted(REQUESTS), 2)
    room, other_room = chance.sample(range(10, 100), 2)
    tool, target = [(wanted, room), (other, room), (wanted, room), (wanted, other_room)][number % 4]
    function = {"name": tool, "arguments": json.dumps({"room": target})}
    call = {"id": "call", "type": "function", "function": function}
    messages = [
        {"role": "user", "content": REQUESTS[wanted].format(room)},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"messages": messages, "reward": 1 - number % 2}


def shortest(path: Path, count: int) -> list[Json]:
    """As many good as failed, since short episodes are mostly good."""
    episodes = sorted(read_set(path), key=lambda episode: len(json.dumps(episode["messages"])))
    good = [episode for episode in episodes if episode["reward"] >= 1]
    failed = [episode for episode in episodes if episode["reward"] < 1]
    return good[: count // 2] + failed[: count - count // 2]


def measure(outrigger: Commands, episodes: list[Json]) -> Json:
    named: list[Json] = [it | {"id": f"e{n}", "user": f"u{n}"} for n, it in enumerate(episodes)]
    outrigger.import_unlabelled(named)
    for episode in named:
        outrigger.run("label", episode["id"], "good" if episode["reward"] >= 1 else "failed")
    for job in ("mine", "qualify", "judge"):
        started = time.perf_counter()
        run = json.loads(outrigger.run("run", job, "--json"))
        print(f"{job}, {time.perf_counter() - started:.0f} s: {run['note']}", file=sys.stderr)
    [judge] = outrigger.rows("judges")
    return judge


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", nargs="?", type=Path)
    parser.add_argument("--url", required=True, help="a server of OpenAI's chat completions")
    parser.add_argument("--model", required=True)
    parser.add_argument("--context-tokens", type=int, default=2048)
    parser.add_argument("--concurrency", type=int, default=1)
    parser.add_argument("--count", type=int, default=40, help="episodes to label")
    parser.add_argument("--judged", type=int, default=4, help="episodes for `run judge` to read")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the data in")
    options = parser.parse_args()

    if options.episodes:
        episodes = shortest(options.episodes, options.count)
    else:
        chance = random.Random(options.seed)
        episodes = [made_episode(number, chance) for number in range(options.count)]
    quoted = {"url": json.dumps(options.url), "model": json.dumps(options.model)}
    config = CONFIG.format_map(vars(options) | quoted)
    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(options.binary, options.keep or Path(scratch), config)
        print(json.dumps(measure(outrigger, episodes)))


if __name__ == "__main__":
    main()
