"""How many episodes a second the built-in miners read on one core, beside the same logic natively.

EPISODES are JSON Lines of `id`, `tools` and `messages`. It builds the native miners with cargo,
unless `--native` names them, and exits with 1 if the sandbox reads fewer than 2,000 a second.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from labelled import Commands, read_set
from rig import Json

WANTED_PER_SECOND = 2000
# `mine` compares the runs of a request, with more calls of the plugins, unless there are so many.
COPIES = 33
PLUGINS = Path(__file__).resolve().parent.parent / "plugins"
ALL_MINERS = "all built-in miners, in the sandbox"
SANDBOXED = "signals, in the sandbox"
NATIVE = "signals, built natively"


def build_native() -> str:
    command = ["cargo", "build", "--release", "--locked", "--package=miners"]
    command += ["--example=native", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=PLUGINS).splitlines())
    return str(next(it["executable"] for it in messages if it.get("executable")))


def trial(binary: str, native: str, config: str, episodes: list[Json]) -> dict[str, float]:
    """Gives the seconds that each part takes for all the episodes."""
    with tempfile.TemporaryDirectory() as scratch:
        outrigger = Commands(binary, Path(scratch), config)
        # The first run compiles the plugins.
        outrigger.import_unlabelled([episodes[0] | {"id": "warm-up"}])
        outrigger.run("run", "mine")
        log = outrigger.import_unlabelled(episodes)
        started = time.perf_counter()
        plugins = json.loads(outrigger.run("run", "mine", "--json"))["plugins"]
        whole_job = time.perf_counter() - started
        baseline = json.loads(subprocess.check_output([native, log]).splitlines()[-1])
    if any(it["failures"] for it in plugins.values()) or plugins["signals"]["calls"] != len(
        episodes
    ):
        sys.exit(f"the miners did not read each of {len(episodes)} episodes once: {plugins}")
    return {
        ALL_MINERS: sum(it["seconds"] for it in plugins.values()),
        SANDBOXED: plugins["signals"]["seconds"],
        NATIVE: baseline["seconds"],
        "the whole job, with its storage": whole_job,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", type=Path, nargs="+")
    parser.add_argument("--native", help="the built example `native` of plugins/lib/miners")
    parser.add_argument("--config", type=Path, help="to measure another build of a plugin")
    parser.add_argument("--trials", type=int, default=3)
    args = parser.parse_args()
    native = args.native or build_native()
    config = args.config.read_text() if args.config else ""
    given = [episode for path in args.episodes for episode in read_set(path)]
    episodes = [it | {"id": f"{it['id']} {copy}"} for copy in range(COPIES) for it in given]

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    trials = [trial(args.binary, native, config, episodes) for _ in range(args.trials)]

    print("| what | µs an episode | episodes a second | slowest to fastest trial |")
    print("| --- " * 4 + "|")
    rates = {name: sorted(len(episodes) / it[name] for it in trials) for name in trials[0]}
    for name, rate in rates.items():
        spread = f"{rate[0]:,.0f} to {rate[-1]:,.0f}"
        print(f"| {name} | {1e6 / median(rate):,.0f} | {median(rate):,.0f} | {spread} |")
    cost = median(it[SANDBOXED] / it[NATIVE] for it in trials)
    print(f"\nMedians of {args.trials} trials. The sandbox takes {cost:.1f} times as long.")
    sys.exit(median(rates[ALL_MINERS]) < WANTED_PER_SECOND)


if __name__ == "__main__":
    main()
