"""The sandbox, as a language with a whole standard library meets it."""

import shutil
import socket
from pathlib import Path

import pytest


@pytest.mark.other_languages
def test_python_gets_no_files_network_environment_or_long_sleep(author, monkeypatch):
    monkeypatch.setenv("PRIVATE", "not for plugins")
    folder = author.new("prying", "python")
    shutil.copy(Path(__file__).with_name("prying.py"), folder / "src/app.py")
    author.outrigger("plugin", "build", folder)
    author.configure('plugins.time_limit = "2s"\nplugin.prying.grants = ["log"]')
    author.with_data("plugin", "add", folder)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        expected = {
            f"read {author.home / 'config.toml'}": "FileNotFoundError",
            f"write {author.home / 'written'}": "FileNotFoundError",
            f"connect {listener.getsockname()[1]}": "PermissionError",
            "environment PRIVATE": "KeyError",
            "print a line of its own": "gave None",
        }
        reply = {"role": "assistant", "content": "Done."}
        orders = [*expected, "sleep 3600"]
        author.import_log({each: [{"role": "user", "content": each}, reply] for each in orders})
        run = author.mine()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    episodes = author.episodes()
    for order, quote in expected.items():
        tried = [each["quote"] for each in episodes[order]["findings"] if each["kind"] == "tried"]
        assert tried == [quote], episodes[order]
    assert not (author.home / "written").exists()
    assert "plugins.time_limit" in episodes["sleep 3600"]["plugin_errors"][0]
    assert "a line of its own" in author.with_data("plugin", "log", run)
