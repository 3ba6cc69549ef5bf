import signal
import time

import pytest

from outrigger_trainer.admin_client import (
    ADAPTER_FILES,
    AdminClient,
    Answer,
    Batch,
    LeaseLost,
    RolloutForgotten,
    RolloutLost,
)
from outrigger_trainer.command import CommandError

BATCH = {"id": "b1", "model": "m", "parent": None, "tasks": ["t1"]}


@pytest.fixture
def client(admin):
    return AdminClient(admin.url + "/", "w1", "secret", retry_waits=(0, 0))


def test_a_lease_names_the_worker_and_carries_the_token(admin, client):
    assert client.lease() is None
    admin.batch = BATCH
    assert client.lease() == Batch(**BATCH)
    assert admin.requests[-1] == ("leases", {"worker": "w1"}, "Bearer secret")


@pytest.mark.parametrize("leased", [None, {**BATCH, "id": "b2"}])
def test_a_lost_lease_is_noticed(admin, client, leased):
    admin.batch = leased
    with pytest.raises(LeaseLost, match="lease on batch b1 was lost"):
        client.renew(Batch(**BATCH))


def test_passing_faults_are_retried(admin, client):
    admin.batch, admin.faults = BATCH, [None, 503]
    assert client.lease() == Batch(**BATCH)


def test_retries_end(admin, client):
    admin.faults = [None] * 4
    with pytest.raises(CommandError, match="check --admin-url"):
        client.lease()
    assert len(admin.requests) == 3


def test_a_refusal_is_reported_at_once(admin, client):
    admin.faults = [409]
    with pytest.raises(CommandError, match="409: scripted fault"):
        client.lease()
    assert len(admin.requests) == 1


def test_a_null_reward_stays_unknown(admin, client):
    admin.openings, admin.reward = {"t1": {"messages": []}}, lambda task, message: None
    client.reset("r1", "t1", 0)
    client.step("r1", 0, {"role": "assistant", "content": "hi"})
    assert client.score("r1").reward is None


def test_a_step_gives_the_worlds_messages_until_the_rollout_is_done(admin, client):
    question, reply = {"role": "user", "content": "Who?"}, {"role": "assistant", "content": "hi"}
    admin.openings = {"t1": {"messages": []}}
    admin.world = lambda task, replies: [[question], [], None][len(replies) - 1]
    client.reset("r1", "t1", 0)
    admin.faults = [503]
    assert [client.step("r1", turn, reply) for turn in range(3)] == [
        Answer([question], False),
        Answer([], False),
        Answer([], True),
    ]


def test_a_lasting_fault_loses_one_rollout_and_the_next_is_not_waited_for(admin, client):
    reply = {"role": "assistant", "content": "hi"}
    admin.openings = {"t1": {"messages": []}}
    client.reset("r1", "t1", 0)
    for faults in [503] * 3, [503], [404]:
        admin.faults = list(faults)
        with pytest.raises(RolloutLost, match=f"env/step got {faults[0]}: scripted fault"):
            client.step("r1", 0, reply)
        assert admin.faults == []
    client.step("r1", 0, reply)
    client.score("r1")
    admin.faults = [503]
    assert client.score("r1").reward == 0


@pytest.mark.parametrize("faults", [[None] * 3, [401]])
def test_other_faults_of_a_step_are_not_one_rollouts(admin, client, faults):
    admin.faults = list(faults)
    with pytest.raises(CommandError, match="env/step"):
        client.step("r1", 0, {})


def test_a_checkpoint_survives_a_retried_upload_and_a_download(admin, client, tmp_path):
    for name in ADAPTER_FILES:
        (tmp_path / name).write_bytes(b"\0\xff" + name.encode())
    admin.faults = [None]
    checkpoint = client.register_checkpoint(Batch(**BATCH), tmp_path)
    client.download_checkpoint(checkpoint, tmp_path / "back")
    assert admin.files["worker"] == b"w1"
    for name in ADAPTER_FILES:
        assert (tmp_path / "back" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_a_lease_gives_the_method_and_the_pilot(admin, client):
    admin.batch = {**BATCH, "method": {"name": "sft"}, "pilot": {"environment": "e", "steps": 3}}
    assert client.lease() == Batch(**admin.batch)


@pytest.mark.parametrize("status", [404, 409])
def test_a_rollout_that_the_sidecar_lacks_is_forgotten(admin, client, status):
    admin.faults = [status]
    with pytest.raises(RolloutForgotten):
        client.score("r1")


@pytest.mark.parametrize("status", [404, 409])
def test_a_steps_report_leaves_out_unknowns_and_notices_a_lost_batch(admin, client, status):
    client.report_step(Batch(**BATCH), 1, 2, reward=None, groups=0)
    assert admin.steps == {1: {"worker": "w1", "step": 1, "total": 2, "groups": 0}}
    admin.faults = [status]
    with pytest.raises(LeaseLost):
        client.report_step(Batch(**BATCH), 2, 2)


@pytest.mark.parametrize("spoilt", ADAPTER_FILES)
def test_a_file_that_differs_from_its_record_is_refused_both_ways(admin, client, tmp_path, spoilt):
    for name in ADAPTER_FILES:
        (tmp_path / name).write_text(name)
    checkpoint = client.register_checkpoint(Batch(**BATCH), tmp_path)
    admin.files[spoilt] += b"!"
    with pytest.raises(CommandError, match=f"{spoilt} of checkpoint-1 has the SHA-256"):
        client.download_checkpoint(checkpoint, tmp_path / "back")
    assert not (tmp_path / "back").exists()

    admin.checkpoint["files"][spoilt] = "0" * 64
    admin.before = lambda route, body: (200, admin.checkpoint)
    with pytest.raises(CommandError, match=f"{spoilt} of checkpoint-1 has the SHA-256"):
        client.register_checkpoint(Batch(**BATCH), tmp_path)


def test_once_without_a_batch_exits_with_a_message(admin, start):
    worker = start("train", "--admin-url", admin.url, "--once", OUTRIGGER_TOKEN="secret")
    stdout, stderr = worker.communicate(timeout=60)
    assert (worker.returncode, stdout) == (1, "")
    assert "no batch" in stderr
    assert admin.requests[0][2] == "Bearer secret"


def test_a_polling_worker_stops_quietly_on_ctrl_c(admin, start):
    worker = start("train", "--admin-url", admin.url)
    while not admin.requests and worker.poll() is None:
        time.sleep(0.01)
    worker.send_signal(signal.SIGINT)
    assert worker.communicate(timeout=60) == ("", "")
    assert worker.returncode == -signal.SIGINT
