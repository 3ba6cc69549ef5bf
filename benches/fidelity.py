"""How true a learnt world is to the real tools, beside a baseline that replays exact matches.

EPISODES are JSON Lines of `id`, `task_id`, `tools` and `messages`. Each file is one agent, split by
task. It exits with 1 unless the world is right both more often and on more calls than the baseline.
"""

import argparse
import json
import math
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from labelled import Commands, read_set
from rig import Json

# As many as `run simulate` puts to a world.
ACTIONS_REPLAYED = 50


@dataclass
class Tally:
    calls: int = 0
    answered: int = 0
    matched: int = 0

    def add(self, other: "Tally") -> None:
        self.calls += other.calls
        self.answered += other.answered
        self.matched += other.matched

    @property
    def share(self) -> float:
        return self.matched / self.answered if self.answered else 0

    def __str__(self) -> str:
        return f"{self.answered} | {self.share:.2f}" if self.answered else "0 | -"


def plain(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except ValueError:
        return text.strip()


def calls(episode: Json, most_actions: float = math.inf) -> Iterator[tuple[str, str, str]]:
    """Each tool call's name, arguments and result."""
    waiting: dict[str, Json] = {}
    actions = 0
    for message in episode["messages"]:
        actions += bool(message.get("tool_calls"))
        waiting |= {call["id"]: call["function"] for call in message.get("tool_calls") or []}
        if message["role"] == "tool" and actions <= most_actions:
            call = waiting[message["tool_call_id"]]
            yield call["name"], plain(call["arguments"]), plain(message["content"] or "")


def replay(training: list[Json], held_out: list[Json]) -> dict[str, Tally]:
    """Answers as the same call last did in the conversation, or else mostly did in training."""
    seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for tool, arguments, result in (call for episode in training for call in calls(episode)):
        seen[tool, arguments][result] += 1
    usual = {call: results.most_common(1)[0][0] for call, results in seen.items()}
    tallies: dict[str, Tally] = defaultdict(Tally)
    for episode in held_out:
        known = dict(usual)
        for tool, arguments, result in calls(episode, ACTIONS_REPLAYED):
            answer = known.get((tool, arguments))
            tallies[tool].add(Tally(1, int(answer is not None), int(answer == result)))
            known[tool, arguments] = result
    return tallies


def measure(binary: str, plugin: str, path: Path, seed: int) -> dict[str, tuple[Tally, Tally]]:
    """Gives the world's and the baseline's tally for each tool. A seed picks the split."""
    episodes = [it | {"user": f"{seed}/{it['task_id']}"} for it in read_set(path)]
    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(binary, Path(scratch))
        outrigger.import_unlabelled(episodes)
        rows = outrigger.mine()
        outrigger.run("run", "simulate")
        [world] = (it for it in outrigger.rows("worlds") if it["plugin"]["name"] == plugin)
    training, held_out = (
        [it for it in episodes if rows[it["id"]]["split"] == side] for side in ("train", "held-out")
    )
    baseline = replay(training, held_out)
    learnt = {
        tool: Tally(it["calls"], it["answered"], it["matched"])
        for tool, it in world["tools"].items()
    }
    if any(learnt.get(tool, Tally()).calls != baseline[tool].calls for tool in learnt | baseline):
        sys.exit(f"the world and the baseline were given different calls: {learnt}, {baseline}")
    return {tool: (tally, baseline[tool]) for tool, tally in learnt.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=5, help="the counts are summed over them")
    parser.add_argument("--plugin", default="mimic", help="for a browsing agent, give `pages`")
    args = parser.parse_args()
    rows: dict[tuple[str, str], tuple[Tally, Tally]] = defaultdict(lambda: (Tally(), Tally()))
    for path in args.episodes:
        for seed in range(args.splits):
            for tool, tallies in measure(args.binary, args.plugin, path, seed).items():
                for row in (path.stem, tool), (path.stem, "~all"), ("~all", "~all"):
                    for total, tally in zip(rows[row], tallies, strict=True):
                        total.add(tally)

    print("| set | tool | calls | world answers | is right | baseline answers | is right |")
    print("| --- " * 7 + "|")
    for (name, tool), (world, baseline) in sorted(rows.items()):
        print(f"| {name.lstrip('~')} | {tool.lstrip('~')} | {world.calls} | {world} | {baseline} |")
    world, baseline = rows["~all", "~all"]
    sys.exit(world.share <= baseline.share or world.matched <= baseline.matched)


if __name__ == "__main__":
    main()
