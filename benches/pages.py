"""How long each page and list takes to answer, on a store of 100,000 episodes.

The episodes are copies of the given ones, each with its own user and opening. They are imported,
mined, grouped and made into tasks. A page's time is the sum of its requests, one after another.
The baseline is `/healthz`. It exits with 1 if the slowest try of any takes over 200 ms.
"""

import argparse
import json
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from urllib.parse import quote

from labelled import Commands, read_set, replies
from rig import HOST, Json, Sidecar, serve

LIMIT_MS = 200
TRIES = 10
LISTS = "calls episodes doubts modes rubrics tasks refused-tasks rollouts batches verdicts runs"


def copies(episodes: list[Json], count: int, most_replies: int) -> Iterator[Json]:
    for number, episode in zip(range(count), cycle(episodes)):
        messages = episode["messages"][: replies(episode["messages"])[:most_replies][-1] + 1]
        first = next(turn for turn, it in enumerate(messages) if it["role"] == "user")
        messages[first] = {**messages[first], "content": f"{messages[first]['content']} #{number}#"}
        yield {**episode, "id": number, "user": f"user {number}", "messages": messages}


def requests_by_page(sidecar: Sidecar) -> dict[str, list[str]]:
    def first(route: str, key: str = "id") -> str:
        return str(json.loads(sidecar.get(f"/api/v1/{route}"))["items"][0][key])

    mode, rubric, task = first("modes"), first("rubrics"), first("search/tasks")
    episode = first("search/episodes?state=failed")
    pages = {
        "overview": ["status", "timeline"],
        "usage": ["usage"],
        "inbox": ["questions", f"rubrics/{rubric}", f"rubrics/{rubric}/dry-run", f"modes/{mode}"],
        "failure modes": ["modes", "timeline?agent=default"],
        "a failure mode": [f"modes/{mode}", "timeline?agent=default"],
        "episodes": ["search/episodes"],
        "episodes of a mode": [f"search/episodes?mode={mode}"],
        "episodes with a common word": ["search/episodes?text=please"],
        "episodes with a rare word": ["search/episodes?text=zeppelin"],
        "an episode": [f"episodes/{episode}"],
        "lessons": ["lessons"],
        "rubrics": ["rubrics"],
        "a rubric": [f"rubrics/{rubric}", "rubrics"],
        "tasks": ["search/tasks"],
        "a task": [f"tasks/{task}", f"lessons/{task}", f"rubrics/{rubric}"],
        "training": ["batches", "checkpoints", "pilots", "status"],
        "promotions": ["checkpoints", "verdicts", "status", "questions"],
    }
    # Each page also lists the agents, and counts the inbox.
    lists = {f"the list `{it}`": [it] for it in LISTS.split()}
    return {name: ["agents", *routes, "questions"] for name, routes in pages.items()} | lists


def milliseconds(sidecar: Sidecar, paths: list[str]) -> float:
    started = time.perf_counter()
    for path in paths:
        sidecar.get(path)
    return 1000 * (time.perf_counter() - started)


def whole_search(sidecar: Sidecar, text: str) -> str:
    started, found, after = time.perf_counter(), set[str](), ""
    while after is not None:
        page = json.loads(
            sidecar.get(f"/api/v1/search/episodes?text={quote(text)}&after={quote(after)}")
        )
        found, after = found | {it["id"] for it in page["items"]}, page["next"]
    return (
        f"a search through all of them finds {len(found)} in {time.perf_counter() - started:.1f} s"
    )


def measure(sidecar: Sidecar) -> float:
    """Gives the slowest time."""
    for route in "status", "usage":
        seconds = milliseconds(sidecar, [f"/api/v1/{route}"]) / 1000
        print(f"the first count for `{route}`, after a start: {seconds:.1f} s")
    status = json.loads(sidecar.get("/api/v1/status"))
    print(", ".join(f"{status[it]} {it}" for it in ("calls", "episodes", "failed", "tasks")))
    pages = {
        name: [f"/api/v1/{it}" for it in routes]
        for name, routes in requests_by_page(sidecar).items()
    }
    print("\n| page | median, ms | slowest, ms |\n| --- | --- | --- |")
    slowest = 0.0
    for name, paths in {"the baseline": ["/healthz"], **pages}.items():
        times = [milliseconds(sidecar, paths) for _ in range(TRIES)]
        print(f"| {name} | {median(times):.0f} | {max(times):.0f} |")
        slowest = max(slowest, *times)
    print(f"\n{whole_search(sidecar, '#7#')}\npeak memory: {sidecar.peak_memory_mb():.0f} MB")
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument(
        "--replies", type=int, default=5, help="each episode is cut after this many"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the store, which is reused")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, socket.create_server((HOST, 0)) as silent:
        outrigger = Commands(args.binary, args.keep or Path(scratch))
        if not (outrigger.scratch / "data").exists():
            episodes = [episode for path in args.sets for episode in read_set(path)]
            outrigger.import_unlabelled(copies(episodes, args.episodes, args.replies)).unlink()
            for job in "mine", "draft", "synthesize":
                started, note = time.perf_counter(), outrigger.run("run", job).decode().strip()
                print(f"{note[:100]} ({time.perf_counter() - started:.0f} s)", file=sys.stderr)
        with serve(args.binary, silent.getsockname()[1], outrigger.scratch / "data") as sidecar:
            sys.exit(measure(sidecar) > LIMIT_MS)


if __name__ == "__main__":
    main()
