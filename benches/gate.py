"""How often the test of improvement passes a candidate, beside the rule "the higher mean wins".

Scores are simulated: one pass or fail a source from each checkpoint, drawn independently. The test
is read by `outrigger gate` after each wave of sources, as the job reads it, until it is clear.
"""

import argparse
import json
import random
import subprocess
import tempfile
from pathlib import Path
from statistics import median

SIZES = (50, 100, 200, 400)
GAINS = (-0.05, 0.0, 0.05, 0.1, 0.2, 0.3)
WAVE = 16

Scores = list[tuple[int, int]]


def looks() -> list[int]:
    waves = [WAVE]
    while waves[-1] < SIZES[-1]:
        waves.append(min(SIZES[-1], waves[-1] + max(WAVE, waves[-1] // 4)))
    return sorted({*waves, *SIZES})


def draw(chance: random.Random, gain: float) -> Scores:
    eases = (chance.uniform(0.45, 0.7) for _ in range(SIZES[-1]))
    return [(int(chance.random() < it), int(chance.random() < it + gain)) for it in eases]


def sources_to_pass(binary: str, file: Path, scores: Scores) -> int | None:
    lines = [
        json.dumps({"task": f"{n}", "source": f"{n}", "incumbent": before, "candidate": after})
        for n, (before, after) in enumerate(scores)
    ]
    for count in looks():
        file.write_text("\n".join(lines[:count]))
        done = subprocess.run([binary, "gate", file, "--json"], capture_output=True, check=False)
        outcome = json.loads(done.stdout)["gates"][0]["outcome"]
        if outcome != "undecided":
            return count if outcome == "passed" else None
    return None


def row(binary: str, file: Path, gain: float, trials: list[Scores]) -> str:
    passes = [count for it in trials if (count := sources_to_pass(binary, file, it))]
    cells = [f"{100 * gain:+.0f}"]
    for size in SIZES:
        ours = sum(count <= size for count in passes) / len(trials)
        higher = sum(sum(after - before for before, after in it[:size]) > 0 for it in trials)
        cells.append(f"{ours:.1%} / {higher / len(trials):.0%}")
    cells.append(f"{median(passes):.0f}" if gain > 0 and passes else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--trials", type=int, default=300, help="thrice as many with no gain")
    args, chance = parser.parse_args(), random.Random(1)
    print(f"| true gain | {' | '.join(f'{it} sources' for it in SIZES)} | median to pass |")
    print("| --- " * (len(SIZES) + 2) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for gain in GAINS:
            trials = [draw(chance, gain) for _ in range(args.trials * (1 if gain else 3))]
            print(row(args.binary, Path(scratch, "pairs.jsonl"), gain, trials), flush=True)


if __name__ == "__main__":
    main()
