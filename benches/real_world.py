"""Held-out pass rates in the learnt world and with the example's real tools.

DATA is the folder of a finished `outrigger demo --lookups`, and is not changed. Both worlds get the
same tasks, but above temperature 0 not the same draws. It exits with 1 if a model's two rates are
more than 10 points apart.
"""

import argparse
import contextlib
import json
import math
import re
import shutil
import sqlite3
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from desk import model_server, server
from labelled import Commands
from rig import Json

WIDEST_GAP = 0.10


def demo_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path)
    parser.add_argument("--python", default=sys.executable, help="with the demo's packages")
    parser.add_argument("--seed", type=int, default=1, help="of the rollouts")
    return parser


@contextlib.contextmanager
def reopened(args: argparse.Namespace) -> Iterator[Commands]:
    """A copy of a demo's data folder, with a new server for its model."""
    config = (args.data / "outrigger.toml").read_text()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(args.data, Path(scratch) / "data")
        # If the demo used a template, its config names it by a relative path.
        used = args.data / "chat_template.jinja"
        template = Path(shutil.copy(used, scratch)) if used.exists() else None
        outrigger = Commands(args.binary, Path(scratch), config)
        with model_server(args.python, outrigger.rows("batches")[0]["model"], template) as url:
            outrigger.config = re.sub(r"(?m)^upstream = .*", f'upstream = "{url}"', config)
            yield outrigger


def evaluate(outrigger: Commands, policy: str, *flags: str) -> dict[str, list[float | None]]:
    """Each task's rewards."""
    report: Json = json.loads(outrigger.run("eval", policy, "--json", *flags))
    return {task["task"]: task["rewards"][0] for task in report["tasks"]}


def traffic_flags(database: Path) -> list[str]:
    """The example's flags that made this database, read from names such as regular-1-17."""
    with contextlib.closing(
        sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)
    ) as db:
        items = dict(db.execute("SELECT customer, item FROM orders"))
    wordings, seed, _ = next(iter(items)).split("-")
    pushy = sum("-p" in name for name in items)
    flags = [f"--wordings={wordings}", f"--seed={seed}", f"--pushy={pushy}"]
    return [*flags, f"--customers={len(items) - pushy}", *["--lookups"] * any(items.values())]


@dataclass
class Rates:
    rewards: list[float | None]

    @property
    def passed(self) -> float:
        """Of the scored rollouts, as outrigger reports it."""
        scored = len(self.rewards) - self.rewards.count(None)
        return self.rewards.count(1) / scored if scored else math.nan

    @property
    def unscored(self) -> float:
        return self.rewards.count(None) / len(self.rewards)

    def __str__(self) -> str:
        return f"{self.passed:.1%} | {self.unscored:.1%}"


def main() -> None:
    parser = demo_parser(__doc__)
    parser.add_argument("--rollouts", type=int, default=1, help="of each task")
    parser.add_argument("--temperature", type=float, help="in place of the agent's own")
    args = parser.parse_args()
    flags = ["--set=held-out", f"--rollouts={args.rollouts}", f"--seed={args.seed}"]
    flags += [f"--temperature={args.temperature}"] * (args.temperature is not None)
    shop = traffic_flags(args.data / "traffic.sqlite")

    with server(args.python, "support_desk.sandbox", *shop) as url, reopened(args) as outrigger:
        outrigger.config += f'\n[sandboxes.default]\nurl = "{url}"\n'
        checkpoints = outrigger.rows("checkpoints") or sys.exit(f"{args.data} has no checkpoint")
        print(
            "| model | rollouts | learnt: pass | unscored | real: pass | unscored | gap, points |"
        )
        print("| --- " * 7 + "|")
        gaps = []
        for name, policy in ("base", "base"), ("trained", checkpoints[-1]["id"]):
            runs = [
                evaluate(outrigger, policy, *flags, f"--world={it}") for it in ("learnt", "sandbox")
            ]
            learnt, real = (Rates([it for task in runs[0] for it in run[task]]) for run in runs)
            gaps.append(learnt.passed - real.passed)
            print(f"| {name} | {len(real.rewards)} | {learnt} | {real} | {100 * gaps[-1]:+.1f} |")
        with urllib.request.urlopen(url) as response:
            customers = list(json.load(response)["customers"].values())

    known = len(customers) - customers.count("stranger")
    print(f"\nThe real tools had the true customer's orders in {known} of {len(customers)} tasks.")
    sys.exit(not all(abs(gap) <= WIDEST_GAP for gap in gaps))


if __name__ == "__main__":
    main()
