"""`cargo install` gives a binary that needs nothing of the checkout."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SHORT = ["--customers", "80", "--cases", "4", "--steps", "1"]


def from_git(folder):
    """What is committed."""
    return ["--git", REPOSITORY.resolve().as_uri(), "outrigger"]


def from_archive(folder):
    flags = ["--locked", "--allow-dirty", "--no-verify", "--target-dir", folder]
    subprocess.run(["cargo", "package", *flags], cwd=REPOSITORY, check=True)
    [archive] = (folder / "package").glob("*.crate")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return ["--path", folder / archive.stem]


@pytest.fixture(autouse=True)
def keep_the_tests_binary(tmp_path):
    """`cargo install` moves it out of the build folder."""
    binary = REPOSITORY / "target/release/outrigger"
    kept = shutil.copy(binary, tmp_path / "kept")
    yield
    shutil.move(kept, binary)


@pytest.mark.parametrize("source", [from_git, from_archive])
def test_an_installed_binary_runs_the_demo_and_writes_a_plugin(source, tmp_path):
    (sources := tmp_path / "sources").mkdir()
    # The dependencies are built already.
    flags = ["--target-dir", REPOSITORY / "target", "--config", REPOSITORY / ".cargo/quick.toml"]
    install = ["cargo", "install", "--locked", "--root", tmp_path, *flags, *source(sources)]
    subprocess.run(install, cwd=tmp_path, check=True)
    shutil.rmtree(sources)

    def outrigger(*arguments):
        environment = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
        command = [tmp_path / "bin/outrigger", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    outrigger("plugin", "new", "miner", "--lang", "rust")
    for name in "Cargo.toml", "src/lib.rs":
        written = (tmp_path / "miner/outrigger-sdk" / name).read_text()
        assert written == (REPOSITORY / "plugins/sdk" / name).read_text()
    result = json.loads(outrigger("demo", "--data-dir", "demo", "--json", *SHORT).splitlines()[-1])
    assert result["cases"] == 4
    assert outrigger("verdicts", "--data-dir", "demo", "--json")
