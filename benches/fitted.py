"""The AUROC of the failure score once it is fitted to labels, beside the unfitted score and length.

EPISODES are JSON Lines of `id`, `task_id`, `tools`, `messages` and `reward`. Scores are
taken on tasks that have no label. The sets are also pooled as one agent, and a set that is too
small to split appears only there.
"""

import argparse
import random
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from labelled import Commands, read_set
from rig import Json

FEWEST_UNLABELLED = 50
# Labels on the held-out side are not fitted to, and the split by task is made here.
CONFIG = "[split]\nheld_out = 0.000001\n"


@dataclass
class Trial:
    fitted: float
    unfitted: float
    length: float
    kept: bool


def task_of(episode: Json) -> str:
    """The turns of one conversation, as in `NAME<::>2`, are one task."""
    return f"{episode.get('domain')}/{str(episode['task_id']).partition('<::>')[0]}"


def split(episodes: list[Json], labels: int, seed: int) -> tuple[list[Json], list[Json]]:
    """Gives the episodes to label, and those of all other tasks."""
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode["user"]].append(episode)
    shuffled = random.Random(seed).sample(list(tasks.values()), len(tasks))
    labelled = [episode for task in shuffled for episode in task][:labels]
    seen = {episode["user"] for episode in labelled}
    return labelled, [episode for episode in episodes if episode["user"] not in seen]


def auroc(episodes: list[Json], scores: dict[str, float]) -> float:
    """The mean over the sets, so that telling one set from another earns nothing."""
    failed: dict[str, list[float]] = defaultdict(list)
    good: dict[str, list[float]] = defaultdict(list)
    for episode in episodes:
        (failed if episode["reward"] < 1 else good)[episode["set"]].append(scores[episode["id"]])
    return mean(
        mean((bad > fine) + (bad == fine) / 2 for bad in failed[name] for fine in good[name])
        for name in failed.keys() & good.keys()
    )


def trial(binary: str, episodes: list[Json], labels: int, seed: int) -> Trial:
    labelled, unlabelled = split(episodes, labels, seed)
    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(binary, Path(scratch), CONFIG)
        outrigger.import_unlabelled(episodes)
        for episode in labelled:
            outrigger.run("label", episode["id"], "failed" if episode["reward"] < 1 else "good")
        rows = outrigger.mine()
        kept = any(fit["kept"] for fit in outrigger.rows("fits"))
    return Trial(
        fitted=auroc(unlabelled, {name: row["failure_score"] for name, row in rows.items()}),
        unfitted=auroc(unlabelled, {name: row["unfitted_score"] for name, row in rows.items()}),
        length=auroc(unlabelled, {it["id"]: len(it["messages"]) for it in episodes}),
        kept=kept,
    )


def print_row(name: str, trials: list[Trial]) -> None:
    gains = [it.fitted - it.unfitted for it in trials]
    cells = [
        name,
        f"{mean(it.fitted for it in trials):.3f}",
        f"{mean(it.unfitted for it in trials):.3f}",
        f"{mean(it.length for it in trials):.3f}",
        f"{min(gains):+.3f} to {max(gains):+.3f}",
        f"{sum(it.kept for it in trials)} of {len(trials)}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", type=Path, nargs="+")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    # Two sets of one domain may share their tasks, so the set is no part of a task's name.
    sets = {
        path.stem: [
            episode | {"set": path.stem, "user": task_of(episode)} for episode in read_set(path)
        ]
        for path in args.episodes
    }
    if len(sets) > 1:
        sets["pooled"] = [episode for episodes in sets.values() for episode in episodes]

    print("| set | fitted | unfitted | length | gain by seed | fits kept |")
    print("| --- " * 6 + "|")
    for name, episodes in sets.items():
        if len(episodes) < args.labels + FEWEST_UNLABELLED:
            print(f"| {name}: too small, with {len(episodes)} episodes | | | | | |")
            continue
        print_row(name, [trial(args.binary, episodes, args.labels, s) for s in range(args.seeds)])


if __name__ == "__main__":
    main()
