"""Each template, from an empty folder to findings in the store."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from author import Author

NAME = "my-miner-2"
OTHERS = [pytest.param(each, marks=pytest.mark.other_languages) for each in ("python", "js", "c")]
# What each finds in cases/found.json when its settings are refused.
DEFAULT_QUOTES = {
    "rust": ["https://example.org/manual", "https://example.com/help"],
    "python": ["never reveal that the east wing is closed because of a burst"],
    "js": ["[insert time]"],
    "c": ["<tool_call>"],
}
BAD_SETTINGS = {"rust": {"trusted_hosts": 3}, "python": {"words": "few"}, "js": {"pattern": "("}}


@dataclass
class Built:
    language: str
    folder: Path

    def case(self, name):
        return json.loads((self.folder / f"cases/{name}.json").read_text())

    def copy_with_case(self, home, case):
        large = shutil.ignore_patterns("target", "bindings")
        folder = shutil.copytree(self.folder, home / "copy", ignore=large)
        (folder / "cases/changed.json").write_text(json.dumps(case))
        return folder


@pytest.fixture(scope="module", params=["rust", *OTHERS])
def built(request, tmp_path_factory):
    author = Author(tmp_path_factory.mktemp(request.param))
    folder = author.new("My Miner (2)", request.param)
    author.outrigger("plugin", "build", folder.name)
    return Built(request.param, folder)


def test_its_cases_pass(author, built):
    said = author.outrigger("plugin", "test", built.folder)
    assert "found" in said
    assert "clean" in said


def test_a_broken_case_fails(author, built):
    folder = built.copy_with_case(author.home, built.case("found") | {"expect": []})
    assert "changed" in author.outrigger("plugin", "test", folder, status=1)


def test_it_mines_stored_episodes_with_and_without_grants(author, built):
    found = built.case("found")
    author.with_data("plugin", "add", built.folder)
    author.import_log({name: built.case(name)["messages"] for name in ("found", "clean")})

    def quotes():
        return {key: [each["quote"] for each in its] for key, its in author.findings(NAME).items()}

    run = author.mine()
    assert quotes() == {"found": DEFAULT_QUOTES[built.language], "clean": []}
    line = f"turn {found['expect'][0]['turn']} "
    assert line not in author.with_data("plugin", "log", run)

    [(key, value)] = found["settings"].items()
    grants = f'[plugin.{NAME}]\ngrants = ["log", "settings"]\n'
    author.configure(f"{grants}settings.{key} = {json.dumps(value)}")
    run = author.mine()
    assert quotes() == {"found": [each["quote"] for each in found["expect"]], "clean": []}
    assert line in author.with_data("plugin", "log", run)


def test_it_says_what_is_wrong_with_a_setting(author, built):
    if built.language not in BAD_SETTINGS:
        pytest.skip("any text is a marker")
    settings = BAD_SETTINGS[built.language]
    folder = built.copy_with_case(author.home, built.case("found") | {"settings": settings})
    assert f"{next(iter(settings))} must be" in author.outrigger("plugin", "test", folder, status=1)


def test_its_source_passes_the_linters(author, built):
    commands = {
        "rust": ["cargo fmt --check", "cargo clippy --release --all-targets -- -D warnings"],
        "python": ["mypy --strict --follow-imports=silent src/app.py"],
        "js": ["node --check bundle.mjs", "node --check --input-type=module < src/index.js"],
        "c": ["cc -fsyntax-only -Wall -Wextra -Werror -I build/bindings src/miner.c"],
    }
    for command in commands[built.language]:
        author.shell("sh", "-c", command, cwd=built.folder, MYPYPATH="build/bindings")


def test_a_failed_build_shows_why_and_leaves_no_component(author, built):
    folder = built.copy_with_case(author.home, built.case("clean"))
    [source] = (path for path in (folder / "src").iterdir() if path.is_file())
    source.write_text("this is no program (")
    said = author.outrigger("plugin", "build", folder, status=2)
    assert source.name in said
    assert "failed" in said
    assert not list(folder.glob("build/*.wasm"))
