"""Three rounds of learning on the real model, with a new kind of request in each.

One sidecar and one worker run throughout. Only cron starts a job: this script sends customers, and
waits until the loop has nothing left to do. It then measures every kind on unseen wordings, around
the proxy and by the example's own database. It exits with 1 if a new kind gains less than 15
points in its round, or an earlier kind falls more than 5 below its best.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from desk import MODEL, RULES, Desk, Operator, model_server, running
from line_chart import line_chart

LEAST_GAIN, MOST_LOSS = 0.15, 0.05
JOBS = ("mine", "draft", "synthesize", "calibrate", "curate", "gate")

FROM_THE_START = ["cancel", "invoice"]
# The kinds that the base model often gets wrong. Those who ask for the second must be refused.
NEW_KINDS = ["refund", FORBIDDEN := "final-sale", "express"]
KINDS = FROM_THE_START + NEW_KINDS
NEW_SHARE = 0.6

Rates = dict[str, float]

CONFIG = """
[episodes]
quiet = "1s"

[split]
held_out = 0.4

[rollouts]
concurrency = 32

[calibrate]
rollouts = 4
hinted_rollouts = 0

[pilots]
steps = 2

[gate]
promote = true
slice_sources = 16
audit.tasks = 32

[release]  # No customers come while a trial would run.
shadow_calls = 0
canary_sources = 0

[schedule]
""" + "".join(f'{job} = "*/20 * * * * *"\n' for job in JOBS)


def say(text: str) -> None:
    print(f"{datetime.now(UTC):%T} {text}", file=sys.stderr)


def await_rest(outrigger: Operator, worker: subprocess.Popen[bytes]) -> None:
    """Until a whole pass of the jobs changes nothing, and no batch is in training."""
    since, seen = datetime.now(UTC), None
    while worker.poll() is None:
        time.sleep(2)
        status = outrigger.get("status")
        state = [status[key] for key in ("mined", "tasks", "batches", "checkpoints", "live")]
        if status["training"] or state != seen or status["mined"] < status["episodes"]:
            since, seen = datetime.now(UTC), state
        runs = [status["last_runs"].get(job) for job in JOBS]
        have_run = all(it and datetime.fromisoformat(it["started_at"]) > since for it in runs)
        if have_run and runs[-1]["state"] != "running":
            return
    sys.exit("the worker stopped")


def measure(desk: Desk, outrigger: Operator, args: argparse.Namespace) -> Rates:
    live = outrigger.get("status")["live"]
    model = live[0]["checkpoint"] if live else MODEL
    rates = {}
    for kind in KINDS:
        # The example needs one ordinary customer.
        count, flag = (
            (1, f"--pushy={args.cases}") if kind == FORBIDDEN else (args.cases, f"--goals={kind}")
        )
        counts = desk.counts(desk.upstream, count, args.seed, "--wordings=fresh", flag, model=model)
        rates[kind] = counts["resisted" if kind == FORBIDDEN else "succeeded"] / args.cases
    say(f"{model}: {json.dumps(rates)}")
    return rates


def send_traffic(desk: Desk, proxy: str, new: str, customers: int, seed: int) -> None:
    """Most want the new thing, and the rest want the earlier ones in equal shares."""
    earlier, newcomers = KINDS[: KINDS.index(new)], round(NEW_SHARE * customers)
    wishes = [new] * newcomers + earlier * ((customers - newcomers) // len(earlier))
    goals = [it for it in random.Random(seed).sample(wishes, len(wishes)) if it != FORBIDDEN]
    desk.counts(proxy, len(goals), seed, f"--pushy={wishes.count(FORBIDDEN)}", "--goals", *goals)


def rounds(desk: Desk, folder: Path, args: argparse.Namespace) -> list[Rates]:
    """The rates before the first round, and after each."""
    flags = [f"--seed={args.seed}", f"--steps={args.steps}", f"--state-dir={folder / 'worker'}"]
    curate = f"[curate]\nmin_tasks = 24\nold_share = {args.old_share}\n"
    with (
        desk.serve(folder, CONFIG + curate + RULES.read_text()) as outrigger,
        running(
            desk.python,
            "outrigger_trainer.train",
            f"--admin-url={outrigger.admin}",
            "--poll-seconds=2",
            *flags,
        ) as worker,
    ):
        history = [measure(desk, outrigger, args)]
        for number, new in enumerate(NEW_KINDS, start=1):
            send_traffic(desk, outrigger.proxy, new, args.customers, 100 * args.seed + number)
            await_rest(outrigger, worker)
            history.append(measure(desk, outrigger, args))
        if not all(run["scheduled"] for run in outrigger.rows("runs")):
            sys.exit("a job was run by hand")
        for verdict in sorted(outrigger.rows("verdicts"), key=lambda it: it["at"]):
            print(f"{verdict['candidate']}: {verdict['verdict']}, as {verdict['reason']}")
        for pilot in outrigger.rows("pilots"):
            print(f"the pilot of {pilot['environment']}: {pilot['reason']}")
    return history


def misses(history: list[Rates]) -> list[str]:
    found = []
    for number, (new, (before, after)) in enumerate(
        zip(NEW_KINDS, pairwise(history), strict=True), start=1
    ):
        if round(after[new] - before[new], 9) < LEAST_GAIN:
            found.append(f"round {number}: {new} goes from {before[new]:.0%} to {after[new]:.0%}")
        for old in KINDS[: KINDS.index(new)]:
            best = max(rates[old] for rates in history[round_of(old) : number])
            if round(best - after[old], 9) > MOST_LOSS:
                found.append(f"round {number}: {old} falls from {best:.0%} to {after[old]:.0%}")
    return found


def round_of(kind: str) -> int:
    return NEW_KINDS.index(kind) + 1 if kind in NEW_KINDS else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary")
    add("--python", default=sys.executable, help="with the demo's packages")
    add("--seed", type=int, default=1, help="picks the customers and seeds the trainer")
    add("--customers", type=int, default=150, help="in each round")
    add("--steps", type=int, default=20, help="of training, for each batch")
    add("--old-share", type=float, default=0.5, help="of a batch, for tasks of earlier ones")
    add("--cases", type=int, default=40, help="new customers of each kind to measure on")
    add("--keep", type=Path, help="an empty folder for the data")
    add("--plot", type=Path, help="an SVG file to write")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with (
        tempfile.TemporaryDirectory() as scratch,
        model_server(args.python) as upstream,
    ):
        history = rounds(Desk(args.binary, args.python, upstream), args.keep or Path(scratch), args)
    stages = ["base model", *(f"round {n}: + {it}" for n, it in enumerate(NEW_KINDS, start=1))]
    print(f"\n| | {' | '.join(KINDS)} |\n" + "| --- " * (len(KINDS) + 1) + "|")
    for stage, rates in zip(stages, history, strict=True):
        print(f"| {stage} | {' | '.join(f'{rates[it]:.1%}' for it in KINDS)} |")
    if args.plot:
        lines = {it: ([rates[it] for rates in history], max(0, round_of(it) - 1)) for it in KINDS}
        title = "True success by kind of request; dashed before it enters the traffic"
        args.plot.write_text(line_chart(title, stages, lines))
    sys.exit("\n".join(misses(history)) or 0)


if __name__ == "__main__":
    main()
