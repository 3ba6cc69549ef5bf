"""What `new` and `build` say when they cannot go on. These need no toolchain."""

import shlex

import pytest

INSTALLS = {
    "rust": ["https://sh.rustup.rs"],
    "python": ["pip' install componentize-py=="],
    "js": ["--save-exact @bytecodealliance/jco@"],
    "c": ["cargo install --locked wit-bindgen-cli@", "install ziglang==", "@bytecodealliance/jco@"],
}


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("language", INSTALLS)
def test_each_missing_tool_gets_its_command(author, language):
    folder = author.new("two words", language)
    said = author.outrigger("plugin", "build", folder, status=2, PATH=str(author.home))
    for install in INSTALLS[language]:
        assert install in said


@pytest.mark.parametrize(
    ("mark", "install"),
    [
        ("lib", "rustup target add wasm32-unknown-unknown"),
        ("conda-meta", "-c conda-forge rust-std-wasm32-unknown-unknown=1.96.0"),
    ],
)
def test_a_missing_rust_target_gets_its_command(author, mark, install):
    root = author.home / "toolchain"
    (root / mark).mkdir(parents=True)
    sysroot = shlex.quote(str(root))
    write_program(root / "bin/cargo", "exit 1")
    write_program(
        root / "bin/rustc", f'[ "$1" = --print ] && echo {sysroot} || echo rustc 1.96.0 x'
    )
    folder = author.new("miner", "rust")
    assert install in author.outrigger("plugin", "build", folder, status=2, PATH=str(root / "bin"))


@pytest.mark.parametrize(
    ("language", "tool"),
    [("python", ".venv/bin/componentize-py"), ("js", "node_modules/.bin/jco")],
)
def test_the_plugins_own_tool_comes_before_the_path(author, language, tool):
    folder = author.new("miner", language)
    write_program(folder / tool, "echo its own; exit 3")
    write_program(author.home / tool, "echo from the path; exit 3")
    path = str((author.home / tool).parent)
    assert "its own" in author.outrigger("plugin", "build", "miner", status=2, PATH=path)


def test_new_takes_an_empty_folder_and_no_other(author):
    folder = author.home / "Here"
    folder.mkdir()
    assert "plugin here" in author.outrigger("plugin", "new", ".", "--lang=c", cwd=folder)
    for taken, fault in [("Here", "is not empty"), ("config.toml", "cannot write to the folder")]:
        assert fault in author.outrigger("plugin", "new", taken, "--lang=js", status=2)
    assert not (folder / "src/index.js").exists()


def test_build_names_a_folder_that_is_no_plugin(author):
    assert "outrigger plugin new" in author.outrigger("plugin", "build", ".", status=2)
