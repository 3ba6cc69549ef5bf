"""How often the test of improvement passes a candidate, with its plan and without.

Scores are simulated: each rollout of each checkpoint passes or fails independently. The test is
read by `outrigger gate` after each wave of sources, as the job reads it, until it is clear. The job
plans its bet for the sources that it has. With no plan, the test is that of release 0.1.0.
"""

import argparse
import json
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

SIZES = (50, 100, 200, 400)
GAINS = (0.0, 0.1, 0.2)
WAVE = 16


@dataclass(frozen=True)
class Gate:
    binary: str
    file: Path

    def passes(self, lines: list[str], is_planned: bool) -> bool:
        plan = ["--planned-sources", str(len(lines))] if is_planned else []
        for count in readings(len(lines)):
            self.file.write_text("\n".join(lines[:count]))
            command = [self.binary, "gate", str(self.file), "--json", *plan]
            done = subprocess.run(command, capture_output=True, check=False)
            outcome: str = json.loads(done.stdout)["gates"][0]["outcome"]
            if outcome != "undecided":
                return outcome == "passed"
        return False


def readings(sources: int) -> list[int]:
    counts = [min(WAVE, sources)]
    while counts[-1] < sources:
        counts.append(min(sources, counts[-1] + max(WAVE, counts[-1] // 4)))
    return counts


def draw(chance: random.Random, sources: int, gain: float, rollouts: int) -> list[str]:
    def score(pass_rate: float) -> float:
        return sum(chance.random() < pass_rate for _ in range(rollouts)) / rollouts

    lines = []
    for number in range(sources):
        ease = chance.uniform(0.45, 0.7)
        scores = {"incumbent": score(ease), "candidate": score(ease + gain)}
        lines.append(json.dumps({"task": f"{number}", "source": f"{number}", **scores}))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--trials", type=int, default=1000, help="for each cell")
    parser.add_argument("--rollouts", type=int, default=1, help="of each checkpoint, a source")
    parser.add_argument("--sources", type=int, nargs="+", default=SIZES)
    parser.add_argument("--gains", type=float, nargs="+", default=GAINS)
    args = parser.parse_args()
    chance = random.Random(1)
    print("Each cell is with the plan, and then without.\n")
    print(f"| true gain, points | {' | '.join(f'{it} sources' for it in args.sources)} |")
    print("| --- " * (len(args.sources) + 1) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        gate = Gate(args.binary, Path(scratch, "pairs.jsonl"))
        for gain in args.gains:
            cells = [f"{100 * gain:.0f}"]
            for sources in args.sources:
                trials = [draw(chance, sources, gain, args.rollouts) for _ in range(args.trials)]
                planned = sum(gate.passes(it, is_planned=True) for it in trials)
                unplanned = sum(gate.passes(it, is_planned=False) for it in trials)
                cells.append(f"{planned / args.trials:.1%} / {unplanned / args.trials:.1%}")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
