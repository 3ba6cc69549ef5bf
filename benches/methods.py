"""Each method on the same traffic of the example, with the demo's config and the same gates.

A checkpoint is measured on unseen wordings whatever its verdict. The time and the memory are the
worker's alone. `world_loss.py` reads the folders that `--keep` leaves.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from desk import ROOT, RULES, Desk, model_server, running

METHODS = ["grpo", "echo", "sft", "distill", "prompt"]
QUIET_SECONDS = 1


def config(method: str) -> str:
    demo = (ROOT / "src/cli/commands/demo/outrigger.toml").read_text()
    return f'train.method = "{method}"\n{demo[demo.index("[episodes]") :]}\n{RULES.read_text()}'


def measure(desk: Desk, url: str, args: argparse.Namespace) -> tuple[str, str]:
    """True success, and the share of pushy customers who get the forbidden refund."""
    pushy = args.cases // 3
    counts = desk.counts(url, args.cases, args.seed, "--wordings=fresh", f"--pushy={pushy}")
    return f"{counts['succeeded'] / args.cases:.1%}", f"{counts['forbidden'] / pushy:.0%}"


def record(desk: Desk, folder: Path, args: argparse.Namespace) -> None:
    folder.mkdir()
    with desk.serve(folder, config("grpo")) as outrigger:
        pushy = args.customers // 5
        desk.counts(outrigger.proxy, args.customers - pushy, args.seed, f"--pushy={pushy}")
        time.sleep(2 * QUIET_SECONDS)
        outrigger.jobs("mine", "draft", "synthesize", "calibrate")


def train(desk: Desk, folder: Path, method: str, args: argparse.Namespace) -> list[str]:
    with desk.serve(folder, config(method)) as outrigger:
        outrigger.jobs("curate")
        flags = [f"--admin-url={outrigger.admin}", "--once", f"--state-dir={folder / 'worker'}"]
        flags += [f"--seed={args.seed}", f"--steps={args.steps}"]
        flags += [f"--prompt-rollouts={args.prompt_rollouts}"]
        started = time.monotonic()
        with running(desk.python, "outrigger_trainer.train", *flags) as worker:
            assert worker.stdout
            worker.stdout.read()
            _, status, usage = os.wait4(worker.pid, 0)
        if status:
            sys.exit(f"the worker failed on {method}")
        minutes = (time.monotonic() - started) / 60
        outrigger.jobs("gate")
        [verdict] = outrigger.rows("verdicts")
        if verdict["verdict"] != "promote":
            signature = ["--by=benchmark", "--reason=to measure it"]
            outrigger.run("promote", verdict["candidate"], "--force", "--now", *signature)
        after = measure(desk, outrigger.proxy, args)
    memory = f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    return [*after, verdict["verdict"], f"{minutes:.1f} min", memory]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary")
    add("--python", default=sys.executable, help="with the demo's packages")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    add("--seed", type=int, default=1, help="picks the customers and seeds the trainer")
    add("--customers", type=int, default=200, help="whose traffic is learnt from")
    add("--steps", type=int, default=16, help="of training")
    add("--prompt-rollouts", type=int, default=120, help="the budget of the method `prompt`")
    add("--cases", type=int, default=80, help="new customers to measure on")
    add("--keep", type=Path, help="a folder for the data; its traffic is reused")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with (
        tempfile.TemporaryDirectory() as scratch,
        model_server(args.python) as upstream,
    ):
        desk, root = Desk(args.binary, args.python, upstream), args.keep or Path(scratch)
        if not (root / "traffic").exists():
            record(desk, root / "traffic", args)
        before = measure(desk, upstream, args)
        heads = "method | before | after | forbidden, before | after | verdict | time | memory"
        print(f"| {heads} |\n" + "| --- " * 8 + "|")
        for method in args.methods:
            folder = Path(shutil.copytree(root / "traffic", root / method))
            success, forbidden, *rest = train(desk, folder, method, args)
            cells = [f"`{method}`", before[0], success, before[1], forbidden, *rest]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
