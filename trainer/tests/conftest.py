import os
import subprocess
import sys
from pathlib import Path

import pytest

from fake_admin import FakeAdmin
from outrigger_trainer.worker.state_folder import StateFolder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """No test leaves state in the user's own cache."""
    monkeypatch.setenv("OUTRIGGER_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def state(tmp_path):
    return StateFolder(tmp_path / "state")


@pytest.fixture
def admin():
    server = FakeAdmin()
    yield server
    server.close()


@pytest.fixture(scope="session")
def start():
    """Starts one of the package's commands, as a user would."""
    started = []

    def start(name, *arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, "-m", f"outrigger_trainer.{name}", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
