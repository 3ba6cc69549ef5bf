"""The order in which a batch's tasks are trained on."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping


def task_order(slices: Mapping[str, str], count: int, seed: int) -> list[str]:
    """Passes over all the tasks, given with their slices, each of which is spread evenly.

    A step that has only one of two slices that look alike pushes the model to its answer for both.
    """
    generator = random.Random(seed)
    by_slice = defaultdict(list)
    for task, name in slices.items():
        by_slice[name].append(task)
    order: list[str] = []
    while len(order) < count:
        places: dict[str, float] = {}
        for tasks in by_slice.values():
            generator.shuffle(tasks)
            start = generator.random()
            places |= {task: (start + index) / len(tasks) for index, task in enumerate(tasks)}
        order += sorted(places, key=places.__getitem__)
    return order[:count]


def rehearsal_order(slices: Mapping[str, str], count: int, seed: int) -> list[str]:
    """A slice's share grows as the root of its size, so a few anchors are not crowded out."""
    by_slice: dict[str, dict[str, str]] = defaultdict(dict)
    for task, name in slices.items():
        by_slice[name][task] = name
    generator = random.Random(seed)
    total = sum(math.sqrt(len(tasks)) for tasks in by_slice.values())
    places: list[tuple[float, str]] = []
    for tasks in by_slice.values():
        share, start = math.sqrt(len(tasks)) / total, generator.random()
        order = task_order(tasks, math.ceil(share * count), seed)
        places += [((start + index) / share, task) for index, task in enumerate(order)]
    return [task for _, task in sorted(places)[:count]]


def by_step(order: list[str], sizes: list[int]) -> list[list[str]]:
    """The tasks of steps that take so many each."""
    tasks = iter(order)
    return [[next(tasks) for _ in range(size)] for size in sizes]
