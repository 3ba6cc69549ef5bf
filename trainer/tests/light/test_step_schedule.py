import pytest

from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.recipe import Recipe


@pytest.mark.parametrize(
    ("references", "expected"),
    [(0, (0, 1, 48)), (1, (3, 1, 16)), (20, (15, 4, 16)), (100, (34, 9, 16)), (256, (48, 16, 16))],
)
def test_the_warm_start_grows_with_the_batch(references, expected):
    assert StepSchedule.of(Recipe(), references) == StepSchedule(*expected)


@pytest.mark.parametrize(("steps", "warm"), [(1, 0), (2, 1), (9, 4), (200, 48)])
def test_a_number_of_steps_is_kept_and_at_least_half_of_them_sample(steps, warm):
    schedule = StepSchedule.of(Recipe(steps=steps), 256)
    assert (schedule.steps, schedule.warm_steps) == (steps, warm)


def test_every_step_has_a_rate_and_those_after_a_warm_start_a_low_one():
    schedule = StepSchedule.of(Recipe(), 256)
    rates = [schedule.rate(done) for done in range(schedule.steps)]
    assert min(rates) > 0
    assert max(rates[:48]) > 0.9
    assert max(rates[48:]) == 0.1
    assert StepSchedule.of(Recipe(), 0).rate(0) == 1
