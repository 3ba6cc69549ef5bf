"""The wheel runs in a new virtual environment, with no Rust and nothing of the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SHORT = ["--customers", "80", "--cases", "4", "--steps", "1"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = ["maturin", "build", "--release", "--config", ".cargo/quick.toml", "--out", folder]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    [built] = folder.glob("*.whl")
    return built


def install(requirement, folder):
    """Gives a function that runs the installed command."""
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run(
        [folder / "venv/bin/pip", "install", "--quiet", "--no-compile", requirement], check=True
    )
    paths = [it for it in os.get_exec_path() if not shutil.which("cargo", path=it)]
    environment = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PATH": os.pathsep.join(paths), "OUTRIGGER_CACHE_DIR": str(folder / "cache")}

    def outrigger(*arguments):
        command = [folder / "venv/bin/outrigger", *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    return outrigger


def test_the_wheel_alone_makes_a_report(wheel, tmp_path):
    outrigger = install(wheel, tmp_path)
    with (tmp_path / "calls.jsonl").open("w") as log:
        for room in range(12):
            said = [f"Which floor is room {room} on?", "The pool is closed.", "No, that is wrong"]
            roles = ["user", "assistant", "user"]
            messages = [
                {"role": role, "content": text} for role, text in zip(roles, said, strict=True)
            ]
            print(json.dumps({"messages": messages}), file=log)
    outrigger("report", "calls.jsonl")
    [page] = tmp_path.glob("*.html")
    assert "No, that is wrong" in page.read_text()


def test_with_the_trainer_extra_the_demo_installs_nothing_more(wheel, tmp_path):
    try:
        outrigger = install(f"{wheel}[trainer]", tmp_path)
        result = json.loads(
            outrigger("demo", "--data-dir", "demo", "--json", *SHORT).splitlines()[-1]
        )
    finally:
        # It takes gigabytes, and pytest keeps its folders.
        shutil.rmtree(tmp_path / "venv")
    assert result["cases"] == 4
    assert not list((tmp_path / "cache").glob("python-*"))
