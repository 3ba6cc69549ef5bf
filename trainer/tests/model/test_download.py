import json
import shutil
import socket

import pytest

COMMIT = "0" * 40


@pytest.fixture
def download(start, tmp_path):
    """Runs the command with a cache of its own, and a hub that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = f"http://127.0.0.1:{closed.getsockname()[1]}"

        def run(model, hub=unreachable):
            environment = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": ""}
            process = start("download", "--model", model, HF_ENDPOINT=hub, **environment)
            return (*process.communicate(timeout=120), process.returncode)

        yield run


@pytest.fixture
def snapshot(tiny_folder, tmp_path):
    repository = tmp_path / "models--some--model"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    return shutil.copytree(tiny_folder, repository / "snapshots" / COMMIT)


def test_a_cached_model_and_a_folder_need_no_network(download, snapshot, admin):
    for model in ("some/model", snapshot):
        stdout, _, status = download(model, hub=admin.url)
        assert (json.loads(stdout), status) == ({"path": str(snapshot)}, 0)
    assert admin.requests == []


def test_half_a_download_does_not_count_as_cached(download, snapshot):
    (snapshot / "model.safetensors").unlink()
    _, stderr, status = download("some/model")
    assert status == 1
    assert "model hub" in stderr


def test_an_unreachable_hub_gets_one_line(download):
    stdout, stderr, status = download("some/model")
    assert (stdout, status, stderr.count("\n")) == ("", 1, 1)
    assert "cannot download some/model from the model hub at http://127.0.0.1" in stderr


def test_an_unknown_model_gets_one_line(download, admin):
    stdout, stderr, status = download("some/model", hub=admin.url)
    assert (stdout, status, stderr.count("\n")) == ("", 1, 1)
    assert "check the name" in stderr
