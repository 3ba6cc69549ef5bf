from collections import Counter

import pytest

from outrigger_trainer.methods.task_order import rehearsal_order, task_order


@pytest.mark.parametrize("seed", range(20))
def test_each_pass_has_every_task_once_and_each_step_its_share_of_each_slice(seed):
    slices = {
        f"{name}{n}": name
        for name, size in {"a": 40, "b": 20, "c": 20}.items()
        for n in range(size)
    }
    order = task_order(slices, 160, seed)
    assert sorted(order[:80]) == sorted(order[80:]) == sorted(slices)
    assert order[:80] != order[80:]
    for start in range(0, 160, 8):
        assert Counter(slices[it] for it in order[start : start + 8]) == {"a": 4, "b": 2, "c": 2}


@pytest.mark.parametrize("seed", range(5))
def test_rehearsal_gives_a_slice_the_root_of_its_size(seed):
    slices = {f"{name}{n}": name for name, size in {"a": 100, "b": 4}.items() for n in range(size)}
    order = rehearsal_order(slices, 120, seed)
    assert len(order) == 120
    for part in order[:60], order[60:]:
        assert 9 <= sum(slices[task] == "b" for task in part) <= 11
    assert len({task for task in order if slices[task] == "a"}) >= 99
    assert rehearsal_order({}, 0, seed) == []
