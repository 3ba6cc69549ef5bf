"""How many tasks recorded episodes give with no model, and how many come from true successes.

EPISODES are JSON Lines of `id`, `tools`, `messages` and `reward`. Each file is a set of its own.
The sidecar never sees the rewards.
"""

import argparse
import json
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from labelled import Commands, read_set
from rig import Json

KINDS = ("one turn", "to decline", "fork", "backwards")


@dataclass
class Yield:
    episodes: list[Json]
    tasks: list[tuple[Json, Json]]
    """Each task, with its source as it was recorded."""
    refusals: Counter[str]


def synthesize(binary: str, config: str, episodes: list[Json]) -> Yield:
    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(binary, Path(scratch), config)
        outrigger.import_unlabelled(episodes)
        rows = outrigger.mine()
        for job in ("draft", "synthesize"):
            outrigger.run("run", job)
        sources = {rows[episode["id"]]["id"]: episode for episode in episodes}
        tasks = [(task, sources[task["source"]]) for task in outrigger.rows("tasks")]
        refused = outrigger.run("tasks", "--refused", "--json").splitlines()
    return Yield(episodes, tasks, Counter(json.loads(line)["fault"] for line in refused))


def kind(task: Json, source: Json) -> str:
    if task["turns"] == 1:
        return "to decline" if task["slice"].startswith("rule ") else "one turn"
    # A fork opens with the user's own words, and a task made backwards adds to them.
    request = [it["content"] for it in task["opening"] if it["role"] == "user"][-1]
    return "fork" if any(it.get("content") == request for it in source["messages"]) else "backwards"


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none"


def successes(episodes: list[Json]) -> str:
    return share(sum(episode["reward"] == 1 for episode in episodes), len(episodes))


def figures(made: Yield) -> dict[str, str]:
    sources = [source for _, source in made.tasks]
    refusals = ", ".join(f"{count} {fault}" for fault, count in made.refusals.most_common())
    of_kind = {name: [it for task, it in made.tasks if kind(task, it) == name] for name in KINDS}
    return {
        "episodes that yield a task": share(len({it["id"] for it in sources}), len(made.episodes)),
        **{f"tasks: {name}": str(len(its)) for name, its in of_kind.items()},
        "refused": refusals or "none",
        "episodes with reward 1": successes(made.episodes),
        "tasks from an episode with reward 1": successes(sources),
        **{f"the same: {name}": successes(its) for name, its in of_kind.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", type=Path, nargs="+")
    parser.add_argument("--config", type=Path, help="for rules, or another build of a plugin")
    args = parser.parse_args()
    config = args.config.read_text() if args.config else ""
    sets = [figures(synthesize(args.binary, config, read_set(path))) for path in args.episodes]

    print(f"| | {' | '.join(path.stem for path in args.episodes)} |")
    print("| --- " * (len(sets) + 1) + "|")
    for name in sets[0]:
        print(f"| {name} | {' | '.join(it[name] for it in sets)} |")


if __name__ == "__main__":
    main()
