"""Real Chromium on the built binary's pages. Each test gets its own copy of a store."""

import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

import hotel
import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

REPOSITORY = Path(__file__).parents[2]
BINARY = os.environ.get("OUTRIGGER_BINARY") or REPOSITORY / "target/release/outrigger"
PATIENCE = 60
CONFIG = f"""
listen = "127.0.0.1:0"
admin_listen = "127.0.0.1:0"
split.held_out = 0.5
curate.min_tasks = 4
gate = {{ promote = true, approvers = ["on-call"] }}
release = {{ shadow_calls = 0, canary_sources = 0 }}
rules.dry.never_calls = {{ tool = "{hotel.FORBIDDEN}" }}
"""
expect.set_options(timeout=1000 * PATIENCE)


@dataclass
class Site:
    folder: Path
    url: str = ""

    def command(self, *arguments):
        cache = str(REPOSITORY / "target/tmp/cache")
        environment = {"OUTRIGGER_CONFIG": "outrigger.toml", "OUTRIGGER_CACHE_DIR": cache}
        return {"args": [BINARY, *arguments], "cwd": self.folder, "env": environment}

    def run(self, *arguments):
        return subprocess.check_output(text=True, timeout=5 * PATIENCE, **self.command(*arguments))

    def rows(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").splitlines()]

    def post(self, route, **content):
        token = (self.folder / "outrigger-data/token").read_text()
        content["headers"] = {"authorization": f"Bearer {token}"}
        return (
            httpx2.post(f"{self.url}/api/v1/{route}", trust_env=False, **content)
            .raise_for_status()
            .json()
        )

    @contextmanager
    def serving(self, upstream, more=""):
        (self.folder / "outrigger.toml").write_text(f"upstream = '{upstream}'\n{CONFIG}{more}")
        owner, deadline = self.folder / "outrigger-data/owner.json", time.monotonic() + PATIENCE
        with subprocess.Popen(stderr=subprocess.DEVNULL, **self.command("serve")) as sidecar:
            try:
                while not owner.exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
                self.url = json.loads(owner.read_text())["url"]
                yield self
            finally:
                sidecar.terminate()


@pytest.fixture(scope="session")
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), hotel.Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def awaiting_approval(upstream, tmp_path_factory):
    """A folder whose traffic has gone through the loop, with a scripted trainer."""
    with Site(tmp_path_factory.mktemp("loop")).serving(upstream) as site:
        episodes = [*map(hotel.corrected, range(100, 160)), hotel.thanked_for_breaking_a_rule(7)]
        (site.folder / "log.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        site.run("import", "log.jsonl")
        for job in "mine", "draft", "synthesize", "calibrate", "curate":
            site.run("run", job)
        worker = {"worker": hotel.MARKUP}
        batch = site.post("leases", json=worker)["batch"]["id"]
        for step in range(1, 5):
            report = {**worker, "step": step, "total": 4, "reward": step / 4}
            site.post(f"batches/{batch}/steps", json=report)
        files = {"adapter_config.json": b"{}", "adapter_model.safetensors": b"\2\0\0\0\0\0\0\0{}"}
        site.post(f"batches/{batch}/checkpoint", data=worker, files=files)
        assert "it awaits approval" in site.run("run", "gate")
    return site.folder


@pytest.fixture
def site(awaiting_approval, upstream, tmp_path):
    with Site(shutil.copytree(awaiting_approval, tmp_path / "site")).serving(upstream) as site:
        yield site


@pytest.fixture
def guarded_site(awaiting_approval, upstream, tmp_path):
    site = Site(shutil.copytree(awaiting_approval, tmp_path / "site"))
    (site.folder / "secret").write_text("the-secret-of-an-approver")
    with site.serving(upstream, "tokens.on-call = { roles = ['approver'], file = 'secret' }"):
        yield site


@pytest.fixture
def empty_site(upstream, tmp_path):
    with Site(tmp_path).serving(upstream) as site:
        yield site


@pytest.fixture(scope="session")
def browser():
    chromium = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, a dialog, a policy's breach or an outside request."""
    faults = []
    page = browser.new_page()
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda it: "Policy" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))
    yield page
    page.context.close()
    assert not faults
