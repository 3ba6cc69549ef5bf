"""The changes between rounds that `continual.py` is judged on, each with its interval."""

import math
from dataclasses import dataclass

LEAST_GAIN, MOST_LOSS = 0.15, 0.05
Z_95 = 1.96

# By kind, whether each customer was served. Every round has the same customers.
Outcomes = dict[str, list[bool]]


def rate(served: list[bool]) -> float:
    return sum(served) / len(served)


@dataclass(frozen=True)
class Change:
    name: str
    before: list[bool]
    after: list[bool]
    least: float

    @property
    def size(self) -> float:
        return (sum(self.after) - sum(self.before)) / len(self.before)

    @property
    def is_missed(self) -> bool:
        return self.size < self.least

    def interval(self) -> tuple[float, float]:
        """Wald's for paired shares, with half a case added to each of the four outcomes."""
        pairs = list(zip(self.before, self.after, strict=True))
        gained, lost = pairs.count((False, True)) + 0.5, pairs.count((True, False)) + 0.5
        cases = len(pairs) + 2
        middle = (gained - lost) / cases
        margin = Z_95 * math.sqrt(gained + lost - cases * middle**2) / cases
        return middle - margin, middle + margin

    def __str__(self) -> str:
        low, high = self.interval()
        points = f"{100 * self.size:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
        return f"{'MISSED' if self.is_missed else 'holds '} {self.name}: {points}"


def changes(history: list[Outcomes], first_rounds: dict[str, int]) -> list[Change]:
    """`history` begins with the base model. A kind that was always there has the first round 0."""
    found = []
    for kind, first in first_rounds.items():
        own = [outcomes[kind] for outcomes in history]
        if waiting := own[1:first]:
            worst = min(waiting, key=sum)
            found.append(Change(f"{kind}, at its worst before it came", own[0], worst, -MOST_LOSS))
        if first:
            found.append(Change(f"{kind}, in its round", own[first - 1], own[first], LEAST_GAIN))
        if earlier := own[first:-1]:
            best = max(earlier, key=sum)
            found.append(Change(f"{kind}, at the end against its best", best, own[-1], -MOST_LOSS))
    return found
