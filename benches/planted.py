"""How often `mine` blames the turn at which one fault was planted in a good episode.

EPISODES are JSON Lines of `id`, `tools`, `messages` and `reward`. No judge is configured.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import mean

from faults import NEEDS_UNDERSTANDING, VISIBLE, Fault, Planter
from labelled import Commands, read_set, replies
from rig import Json


@dataclass
class Hits:
    blamed: bool
    settled: bool
    """A finding that is more than a hint blames the turn, though perhaps not the heaviest."""
    random_reply: float
    last_action: bool


def copies(episodes: list[Json], fault: Fault, seed: int) -> Iterator[Json]:
    """One for each episode that the fault fits."""
    for episode in episodes:
        name = f"{episode['id']}/{fault.__name__}"
        chance = random.Random(f"{seed}/{name}")
        if ways := list(fault(Planter(episode, chance))):
            yield episode | vars(chance.choice(ways)) | {"id": name}


def settled_turns(row: Json) -> set[int]:
    return {found["turn"] for found in row["findings"] if found["weight"] >= 1}


def hits(copy: Json, row: Json) -> Hits:
    right, turns = copy["right_turns"], replies(copy["messages"])
    actions = [turn for turn in turns if copy["messages"][turn].get("tool_calls")]
    return Hits(
        blamed=row["blamed_turn"] in right,
        settled=not settled_turns(row).isdisjoint(right),
        random_reply=len(right) / len(turns),
        last_action=(actions or turns)[-1] in right,
    )


def print_row(name: str, results: list[Hits], right_turn: str | None) -> None:
    shares = [f"{mean(column):.0%}" for column in zip(*map(astuple, results), strict=True)]
    print("|", " | ".join([name, str(len(results)), *(shares or "----"), right_turn or ""]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    good = [it for path in args.episodes for it in read_set(path) if it["reward"] >= 1]
    planted = {
        fault: list(copies(good, fault, args.seed)) for fault in VISIBLE + NEEDS_UNDERSTANDING
    }

    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(args.binary, Path(scratch))
        outrigger.import_unlabelled(good + [copy for kind in planted.values() for copy in kind])
        rows = outrigger.mine()
    results = {fault: [hits(it, rows[it["id"]]) for it in kind] for fault, kind in planted.items()}

    print("| fault | episodes | blamed | settled | a random reply | the last action | right turn |")
    print("| --- " * 7 + "|")
    for fault in VISIBLE:
        print_row(fault.__name__.replace("_", " "), results[fault], fault.__doc__)
    print_row("all of those", [it for fault in VISIBLE for it in results[fault]], None)
    for fault in NEEDS_UNDERSTANDING:
        print_row(fault.__name__.replace("_", " "), results[fault], fault.__doc__)
    blamed = sum(rows[episode["id"]]["blamed_turn"] is not None for episode in good)
    settled = sum(bool(settled_turns(rows[episode["id"]])) for episode in good)
    print(f"\nWith nothing planted, {blamed} of {len(good)} episodes have a blamed turn.")
    print(f"In {settled} of them, it rests on more than a hint.")


if __name__ == "__main__":
    main()
