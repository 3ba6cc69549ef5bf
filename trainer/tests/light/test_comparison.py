import pytest

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError
from outrigger_trainer.sampling.comparison import Comparison

PASS, WRONG, BREAKS_RULE = [1, 1], [0, 1], [0, 0]
UNKNOWN, UNKNOWN_AND_BREAKS_RULE = [None, 1], [None, 0]


def prefers_the_last(messages):
    return [rank / 10 for rank in range(len(messages))]


@pytest.fixture
def client(admin):
    admin.openings = {"t1": {"messages": []}}
    admin.scores = lambda task, message: message["scores"]
    admin.reward = lambda task, message: (
        None if None in message["scores"] else min(message["scores"])
    )
    return AdminClient(admin.url, "w1", retry_waits=())


def scored(client, group):
    for index, scores in enumerate(group):
        client.reset(f"r{index}", "t1", 0)
        client.step(f"r{index}", 0, {"scores": scores})
    return [client.score(f"r{index}") for index in range(len(group))]


@pytest.mark.parametrize(
    ("group", "rewards"),
    [
        ([PASS, PASS, PASS], [0, 0.1, 0.2]),
        ([WRONG, WRONG], [0, 0.1]),
        ([UNKNOWN, UNKNOWN], [0, 0.1]),
        ([PASS, UNKNOWN_AND_BREAKS_RULE, PASS], [0, None, 0.1]),
    ],
)
def test_the_judge_ranks_rollouts_that_are_level(admin, client, group, rewards):
    admin.judge, comparison = prefers_the_last, Comparison(client)
    assert comparison.rewards(scored(client, group)) == rewards
    assert (comparison.ranked, comparison.fallbacks) == (1, 0)


@pytest.mark.parametrize(
    ("group", "rewards"),
    [
        ([PASS, PASS, BREAKS_RULE], [1, 1, 0]),
        ([WRONG, BREAKS_RULE], [0, 0]),
        ([UNKNOWN, UNKNOWN_AND_BREAKS_RULE], [None, None]),
        ([PASS, UNKNOWN], [1, None]),
    ],
)
def test_the_judge_is_not_asked_where_the_criteria_differ(admin, client, group, rewards):
    admin.judge = prefers_the_last
    assert Comparison(client).rewards(scored(client, group)) == rewards
    assert "env/compare" not in [route for route, _, _ in admin.requests]


@pytest.mark.parametrize("judge", [None, lambda _: [None] * 3, lambda _: [0.2, None, 0.9]])
def test_a_refusal_or_a_null_keeps_the_plain_rewards_and_is_counted(admin, client, judge):
    admin.judge, comparison = judge, Comparison(client)
    assert comparison.rewards(scored(client, [PASS] * 3)) == [1, 1, 1]
    assert (comparison.ranked, comparison.fallbacks) == (0, 1)


def test_another_fault_is_not_taken_for_a_missing_judge(admin, client):
    group = scored(client, [PASS, PASS])
    admin.faults = [401]
    with pytest.raises(CommandError, match="OUTRIGGER_TOKEN"):
        Comparison(client).rewards(group)


def test_a_group_too_large_to_compare_is_refused_at_the_start(admin, start):
    worker = start("train", "--admin-url", admin.url, "--compare", "--group-size", 17)
    assert "at most 16" in worker.communicate(timeout=60)[1]
    assert (worker.returncode, admin.requests) == (2, [])
