"""The share of training groups whose rewards all tie, with and without calibration.

DATA is the folder of a finished `outrigger demo`, and is not changed. The groups are drawn afresh
from the base model, as the worker's first step would draw them. A task of the first batch has the
same groups in both rows, so the rows differ only by what calibration chose. It exits with 1 unless
calibration at least halves the share.
"""

import sys
from collections import Counter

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
        tasks = outrigger.rows("tasks")
        rewards = evaluate(outrigger, "base", "--set=train", *flags)

    # A variant exists only because calibration asked for it.
    made = [task["id"] for task in tasks if task["split"] == "train" and not task["variant"]]
    print("| tasks | groups | all pass | none passes | tied |\n" + "| --- " * 5 + "|")
    shares = []
    for name, ids in ("the training side", made), ("the batch", batch["tasks"]):
        counts = outcomes([rewards[task] for task in ids if task in rewards])
        groups = counts.total() or sys.exit(f"no task of {name} was sampled; raise --max-tasks")
        shares.append(1 - counts["differ"] / groups)
        print(f"| {name} | {groups} | {counts['pass']} | {counts['fail']} | {shares[-1]:.1%} |")
    sys.exit(shares[1] > shares[0] / 2)


if __name__ == "__main__":
    main()
