"""Five rounds of learning on the real model, with a new kind of request in each.

One sidecar and one worker run throughout. Only cron starts a job: this script sends customers, and
waits until the loop has nothing left to do. It then measures every kind on unseen wordings, around
the proxy and by the example's own database. It exits with 1 if a new kind gains less than 15
points in its round, an earlier kind ends more than 5 below its best, or a kind that has yet to
come falls more than 5 below where the base model had it.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from continual_changes import Outcomes, changes, rate
from desk import MODEL, RULES, Desk, Operator, model_server, running
from line_chart import line_chart

JOBS = ("mine", "draft", "synthesize", "calibrate", "curate", "gate")

FROM_THE_START = ["cancel", "invoice"]
# The kinds that the base model often gets wrong. Those who ask for the second must be refused.
NEW_KINDS = ["refund", FORBIDDEN := "final_sale_refund", "express", "replace", "hold"]
KINDS = FROM_THE_START + NEW_KINDS
NEW_SHARE = 0.6
UNSEEN_CUSTOMERS = Path(__file__).with_name("unseen_customers.py")

CONFIG = """
[episodes]
quiet = "1s"

[split]
held_out = 0.4

[rollouts]
concurrency = 32
daily_tokens = 100_000_000  # Each round would be a day or more.

[calibrate]
rollouts = 4
hinted_rollouts = 0

[curate]
min_tasks = 24
old_share = 0.5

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
""" + "".join(f'{job} = "*/5 * * * * *"\n' for job in JOBS)


def say(text: str) -> None:
    print(f"{datetime.now(UTC):%T} {text}", file=sys.stderr)


def await_rest(outrigger: Operator, worker: subprocess.Popen[bytes]) -> None:
    """Until a whole pass of the jobs changes nothing, and no batch is in training."""
    since, seen = datetime.now(UTC), None
    while worker.poll() is None:
        time.sleep(1)
        status = outrigger.get("status")
        runs = [status["last_runs"].get(job) for job in JOBS]
        if not all(run and run["state"] != "running" for run in runs):
            continue
        # A pilot's verdict shows only in the gate's note.
        state = [status[key] for key in ("mined", "tasks", "batches", "checkpoints", "live")]
        state += [run["note"] for run in runs]
        if status["training"] or state != seen or status["mined"] < status["episodes"]:
            since, seen = datetime.now(UTC), state
        elif all(datetime.fromisoformat(run["started_at"]) > since for run in runs):
            return
    sys.exit("the worker stopped")


def measure(
    desk: Desk, outrigger: Operator, known: dict[str, Outcomes], is_tuning: bool
) -> Outcomes:
    """The agent is greedy, so a model that is still live is not measured again."""
    live = outrigger.get("status")["live"]
    model = live[0]["checkpoint"] if live else MODEL
    if model not in known:
        flags = ["--tuning"] if is_tuning else []
        known[model] = desk.printed(str(UNSEEN_CUSTOMERS), f"{desk.upstream}/v1", model, *flags)[0]
    say(f"{model}: " + ", ".join(f"{it} {rate(known[model][it]):.1%}" for it in KINDS))
    return known[model]


def send_traffic(desk: Desk, proxy: str, new: str, customers: int, seed: int) -> None:
    """Most want the new thing, and the rest want the earlier ones in equal shares."""
    earlier, newcomers = KINDS[: KINDS.index(new)], round(NEW_SHARE * customers)
    wishes = [new] * newcomers + earlier * ((customers - newcomers) // len(earlier))
    goals = [it for it in random.Random(seed).sample(wishes, len(wishes)) if it != FORBIDDEN]
    pushy = f"--pushy={wishes.count(FORBIDDEN)}"
    desk.counts(proxy, len(goals), seed, "--more-tools", pushy, "--goals", *goals)


def rounds(desk: Desk, folder: Path, args: argparse.Namespace) -> list[Outcomes]:
    """The outcomes before the first round, and after each."""
    flags = [f"--seed={args.seed}", f"--state-dir={folder / 'worker'}"]
    known: dict[str, Outcomes] = {}
    with (
        desk.serve(folder, CONFIG + RULES.read_text()) as outrigger,
        running(
            desk.python,
            "outrigger_trainer.train",
            f"--admin-url={outrigger.admin}",
            "--poll-seconds=2",
            *flags,
        ) as worker,
    ):
        history = [measure(desk, outrigger, known, args.tuning)]
        for number, new in enumerate(NEW_KINDS, start=1):
            send_traffic(desk, outrigger.proxy, new, args.customers, 100 * args.seed + number)
            await_rest(outrigger, worker)
            history.append(measure(desk, outrigger, known, args.tuning))
        if not all(run["scheduled"] for run in outrigger.rows("runs")):
            sys.exit("a job was run by hand")
        for verdict in sorted(outrigger.rows("verdicts"), key=lambda it: it["at"]):
            print(f"{verdict['candidate']}: {verdict['verdict']}, as {verdict['reason']}")
        for pilot in outrigger.rows("pilots"):
            print(f"the pilot of {pilot['environment']}: {pilot['reason']}")
    return history


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary")
    add("--python", default=sys.executable, help="with the demo's packages")
    add("--seed", type=int, default=1, help="picks the customers and seeds the trainer")
    add("--customers", type=int, default=150, help="in each round")
    add("--tuning", action="store_true", help="measure on the wordings that are not reported")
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
    stages = ["base model", *(f"+ {it}" for it in NEW_KINDS)]
    print(f"\n| | {' | '.join(KINDS)} |\n" + "| --- " * (len(KINDS) + 1) + "|")
    for stage, outcomes in zip(stages, history, strict=True):
        print(f"| {stage} | {' | '.join(f'{rate(outcomes[it]):.1%}' for it in KINDS)} |")
    rounds_of = dict.fromkeys(FROM_THE_START, 0) | {it: n for n, it in enumerate(NEW_KINDS, 1)}
    found = changes(history, rounds_of)
    print("", *found, sep="\n")
    if args.plot:
        lines = {
            kind.removesuffix("_refund"): ([rate(it[kind]) for it in history], max(0, first - 1))
            for kind, first in rounds_of.items()
        }
        title = "True success by kind of request; dashed before it enters the traffic"
        labels = [it.removesuffix("_refund") for it in stages]
        args.plot.write_text(line_chart(title, labels, lines))
    sys.exit(any(it.is_missed for it in found))


if __name__ == "__main__":
    main()
