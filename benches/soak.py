"""One sidecar under steady traffic and its jobs, killed at random moments.

The kills fall in the first two thirds, so that the rest shows one process's memory. After each,
it looks up every call that was answered since the one before. It exits with 1 if the store does
not open, a job fails, or a call is lost that ended over a second before a kill.
"""

import argparse
import contextlib
import http.client
import random
import sys
import tempfile
import threading
import time
import urllib.error
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import mean

from cluster import Node, scripted_server
from labelled import read_set
from rig import Json, calls_of, disk_mb

RETENTION_SECONDS = 120
CONFIG = f"""
episodes.quiet = "5s"
retention = {{ max_age = "{RETENTION_SECONDS}s", keep_tasks = "60s" }}
[schedule]
mine = "*/5 * * * * *"
draft = "*/15 * * * * *"
audit = "*/15 * * * * *"
synthesize = "*/15 * * * * *"
"""
USERS = 500
REPORTS = 10


def traffic(episodes: list[Json]) -> Iterator[tuple[Json, Json]]:
    for number, episode in enumerate(cycle(episodes)):
        for request, reply in calls_of(episode):
            yield request | {"user": f"user {number % USERS}"}, reply


class Agent(threading.Thread):
    def __init__(self, sidecar: Node, calls: Iterator[tuple[Json, Json]], rate: float) -> None:
        super().__init__(daemon=True)
        self.sidecar, self.calls, self.rate = sidecar, calls, rate
        self.answered: list[tuple[float, str]] = []

    def run(self) -> None:
        due = time.monotonic()
        for request, reply in self.calls:
            call = None
            while not call:
                due = max(due + 1 / self.rate, time.monotonic())
                time.sleep(max(0, due - time.monotonic()))
                with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                    call, _ = self.sidecar.call(request, reply)
            self.answered.append((time.monotonic(), call))


def kill_and_look(sidecar: Node, agent: Agent, since: float) -> list[float]:
    """Gives the age of each lost call."""
    sidecar.kill()
    killed_at, lost = time.monotonic(), []
    sidecar.start()
    for at, call in [it for it in agent.answered if since < it[0] <= killed_at]:
        try:
            sidecar.ask(f"calls/{call}")
        except urllib.error.HTTPError:
            lost.append(killed_at - at)
    return lost


def soak(sidecar: Node, agent: Agent, seconds: float, kills: list[float]) -> list[float]:
    started, lost, checked_until = time.monotonic(), [], 0.0
    print("| minute | calls so far | kills so far | memory, mean and most, MB | disk, MB |")
    print("| --- " * 5 + "|")
    killed = 0
    for end in (seconds * (index + 1) / REPORTS for index in range(REPORTS)):
        memory, disk = [], []
        while (now := time.monotonic() - started) < end:
            if killed < len(kills) and now >= kills[killed]:
                since = max(checked_until, time.monotonic() - RETENTION_SECONDS / 2)
                checked_until, killed = time.monotonic(), killed + 1
                lost += kill_and_look(sidecar, agent, since)
            memory.append(sidecar.memory_mb())
            disk.append(disk_mb(sidecar.data))
            time.sleep(min(1, max(0.01, (kills[killed:] or [end])[0] - now)))
        sizes = (f"{mean(it):.0f} and {max(it):.0f}" for it in (memory, disk))
        cells = [f"{end / 60:.0f}", str(len(agent.answered)), str(killed), *sizes]
        print(f"| {' | '.join(cells)} |", flush=True)
    return lost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rate", type=float, default=20, help="calls a second")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    seconds, chance = 60 * args.minutes, random.Random(args.seed)
    kills = sorted(chance.uniform(0, 2 / 3 * seconds) for _ in range(args.kills))
    episodes = [it for path in args.sets for it in read_set(path)]
    chance.shuffle(episodes)
    with tempfile.TemporaryDirectory() as scratch, scripted_server({}) as upstream:
        sidecar = Node(args.binary, Path(scratch) / "one", f'upstream = "{upstream}"{CONFIG}', {})
        try:
            sidecar.start()
            agent = Agent(sidecar, traffic(episodes), args.rate)
            agent.start()
            lost = soak(sidecar, agent, seconds, kills)
            runs = list(sidecar.listed("runs"))
        finally:
            sidecar.kill()
    failed = [it["note"] for it in runs if it["state"] == "failed"]
    faults = [it for it in failed if "stopped during this run" not in it]
    print(f"\n{len(lost)} calls were lost, the oldest {max(lost, default=0):.2f} s before its kill")
    print(f"of {len(runs)} runs, {len(failed) - len(faults)} were cut short by a kill")
    sys.exit("\n".join(faults) or max(lost, default=0) > 1)


if __name__ == "__main__":
    main()
