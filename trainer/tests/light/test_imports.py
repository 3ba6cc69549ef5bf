"""The trainer's modules import in one direction. They are parsed, so no library is needed."""

import ast
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = "outrigger_trainer"
SOURCE = Path(__file__).parents[2] / ROOT

COMMANDS = {"download", "serve", "train", "world_loss"}
# What each package may import, besides itself and the shared modules at the top.
MAY_IMPORT = {
    "shared": set(),
    "chat_format": set(),
    "forward": set(),
    "sampling": {"chat_format", "forward"},
    "server": {"chat_format", "sampling"},
    "methods": {"forward", "sampling"},
    "worker": {"methods", "sampling"},
    "commands": {"methods", "sampling", "server", "worker"},
}

Graph = dict[str, set[str]]


def imported_names(file: Path, package: str) -> Iterator[str]:
    """Those inside functions too. `from a import b` gives `a.b`, which may be a module."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def import_graph(source: Path) -> Graph:
    """Each module, with the trainer's modules that it imports."""
    names = {}
    for file in source.rglob("*.py"):
        package = ".".join(file.parent.relative_to(source.parent).parts)
        module = package if file.stem == "__init__" else f"{package}.{file.stem}"
        names[module] = list(imported_names(file, package))
    return {
        module: {it if it in names else it.rpartition(".")[0] for it in imported} & names.keys()
        for module, imported in names.items()
    }


def find_cycle(graph: Graph) -> set[str]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def layer_of(module: str, source: Path) -> str:
    name = module.removeprefix(ROOT).lstrip(".").partition(".")[0]
    if name in COMMANDS:
        return "commands"
    return name if name and (source / name).is_dir() else "shared"


def forbidden_imports(source: Path) -> set[tuple[str, str]]:
    found = set()
    for module, imported in import_graph(source).items():
        layer = layer_of(module, source)
        allowed = {layer, "shared", *MAY_IMPORT[layer]}
        found |= {(module, it) for it in imported if layer_of(it, source) not in allowed}
    return found


def write_package(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        file = folder / ROOT / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return folder / ROOT


def test_no_modules_import_each_other_in_a_circle() -> None:
    graph = import_graph(SOURCE)
    assert f"{ROOT}.worker.leasing" in graph[f"{ROOT}.train"]
    assert find_cycle(graph) == set()


def test_packages_import_in_one_direction() -> None:
    assert find_cycle(MAY_IMPORT) == set()
    assert forbidden_imports(SOURCE) == set()


def test_every_package_has_a_layer_and_would_be_installed() -> None:
    folders = {file.parent for file in SOURCE.rglob("*.py")} - {SOURCE}
    assert {it.name for it in folders} == MAY_IMPORT.keys() - {"shared", "commands"}
    assert [it for it in folders if not (it / "__init__.py").exists()] == []


@pytest.mark.parametrize(
    "statement",
    [
        f"import {ROOT}.worker.a",
        f"from {ROOT}.worker import a",
        f"from {ROOT}.worker.a import name",
        "from . import a",
        "from .a import name",
        "def late():\n    from ..worker.a import name",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path: Path, statement: str) -> None:
    files = {"worker/a.py": "from . import b", "worker/b.py": statement}
    graph = import_graph(write_package(tmp_path, files))
    assert find_cycle(graph) == {f"{ROOT}.worker.a", f"{ROOT}.worker.b"}


@pytest.mark.parametrize(
    ("importer", "imported"),
    [
        ("sampling.a", "worker.b"),
        ("server.a", "methods.b"),
        ("recipe", "forward.b"),
        ("worker.a", "train"),
    ],
)
def test_an_import_against_the_direction_is_found(
    tmp_path: Path, importer: str, imported: str
) -> None:
    texts = {importer: f"import {ROOT}.{imported}", imported: ""}
    files = {f"{name.replace('.', '/')}.py": text for name, text in texts.items()}
    found = forbidden_imports(write_package(tmp_path, files))
    assert found == {(f"{ROOT}.{importer}", f"{ROOT}.{imported}")}
