"""The order in which a batch's tasks are trained on."""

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
