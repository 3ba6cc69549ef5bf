"""The share of training groups whose rewards all tie, with and without calibration.

DATA is the folder of a finished `outrigger demo`, and is not changed. The demo's band is wide, so
its tasks are calibrated again with the default one. The groups are then drawn afresh from the base
model, as the worker's first step would draw them. A task has the same groups in each row, so the
rows differ only by what calibration chose. It exits with 1 unless the default band at least halves
the share.
"""

import re
import sys
from collections import Counter

from labelled import Commands
from real_world import demo_parser, evaluate, reopened

GROUP_SIZE = 16


def outcomes(tasks: list[list[float | None]]) -> Counter[str]:
    """Counts the groups by how they tie. As in the worker, null rewards are left out."""
    counts: Counter[str] = Counter()
    for rewards in tasks:
        for start in range(0, len(rewards), GROUP_SIZE):
            seen = set(rewards[start : start + GROUP_SIZE]) - {None}
            counts["differ" if len(seen) > 1 else "pass" if seen == {1} else "fail"] += 1
    return counts


def calibrate_by_default(outrigger: Commands) -> None:
    """On the base model. Hints change no band, and variants would change the tasks."""
    for verdict in outrigger.rows("verdicts"):
        if verdict["verdict"] == "promote":
            outrigger.run("rollback", verdict["candidate"], "--by=bench", "--reason=to calibrate")
    others = re.sub(r"(?m)^\[(plugin\.band|calibrate)\]\n(.+\n)*", "", outrigger.config)
    outrigger.config = f"{others}\n[calibrate]\nhinted_rollouts = 0\ngenerations = 0\n"
    print(outrigger.run("run", "calibrate").decode(), flush=True)


def main() -> None:
    parser = demo_parser(__doc__)
    parser.add_argument("--groups", type=int, default=1, help="of each task")
    parser.add_argument("--max-tasks", type=int, help="a sample of the training side")
    args = parser.parse_args()
    if args.seed == 0:
        parser.error("seed 0 gives the rollouts that calibration chose by; pass another")
    flags = [f"--rollouts={GROUP_SIZE * args.groups}", "--temperature=1", f"--seed={args.seed}"]
    flags += [f"--max-tasks={args.max_tasks}"] * bool(args.max_tasks)
    with reopened(args) as outrigger:
        batch = outrigger.rows("batches")[0]
        calibrate_by_default(outrigger)
        tasks = [task for task in outrigger.rows("tasks") if task["split"] == "train"]
        rewards = evaluate(outrigger, "base", "--set=train", *flags)

    bands = {task["id"]: (task["calibration"] or {}).get("band") for task in tasks}
    rows = {
        # A variant exists only because calibration asked for it.
        "the training side": [task["id"] for task in tasks if not task["variant"]],
        "the demo's batch": batch["tasks"],
        "the default band": [task for task, band in bands.items() if band == "in-band"],
    }
    print("| tasks | groups | all pass | none passes | tied |\n" + "| --- " * 5 + "|")
    shares = []
    for name, ids in rows.items():
        counts = outcomes([rewards[task] for task in ids if task in rewards])
        groups = counts.total() or sys.exit(f"no task of {name} was sampled; raise --max-tasks")
        shares.append(1 - counts["differ"] / groups)
        print(f"| {name} | {groups} | {counts['pass']} | {counts['fail']} | {shares[-1]:.1%} |")
    sys.exit(shares[-1] > shares[0] / 2)


if __name__ == "__main__":
    main()
