"""How long the jobs and `forget` take on a large store, beside another build. Needs Linux.

EPISODES are JSON Lines of `tools` and `messages`. They are imported over and over, each copy under
a user of its own, into a new data folder for each binary. No model is asked.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

from rig import Json, Usage, disk_mb, timed

STEPS = {
    "mine": ["run", "mine"],
    "draft": ["run", "draft"],
    "synthesize": ["run", "synthesize"],
    "forget": ["forget", "--user", "u7"],
}


def write_log(episodes: list[Json], count: int, log: Path) -> None:
    with log.open("w") as lines:
        for number, episode in zip(range(count), itertools.cycle(episodes)):
            own = {key: episode.get(key) for key in ("tools", "messages")}
            print(json.dumps({"id": number, "user": f"u{number}", "model": "m"} | own), file=lines)


def measure(binary: str, log: Path) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory(dir=log.parent) as data:
        steps = {"import": ["import", str(log)]} | STEPS
        usages = {name: timed(binary, *step, "--data-dir", data) for name, step in steps.items()}
        print(f"{binary}: {disk_mb(Path(data)):.0f} MB on disk")
    for name, usage in usages.items():
        print(f"  {name}: {usage}", flush=True)
    return usages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", nargs="+", type=Path)
    parser.add_argument("--baseline", help="another binary")
    parser.add_argument("--count", type=int, default=10_000)
    args = parser.parse_args()
    lines = (line for path in args.episodes for line in path.read_bytes().splitlines())
    episodes = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        write_log(episodes, args.count, log)
        own = measure(args.binary, log)
        if args.baseline:
            for name, other in measure(args.baseline, log).items():
                print(
                    f"{name}: {other.seconds / own[name].seconds:.1f} times as fast,"
                    f" {other.cpu_seconds / own[name].cpu_seconds:.1f} times less CPU"
                )


if __name__ == "__main__":
    main()
