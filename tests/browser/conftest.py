"""Real Chromium on the built binary's pages. Each test gets its own copy of a store."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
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
agents.spa.path_prefix = "/spa"
episodes.quiet = "0s"
split.held_out = 0.5
curate.min_tasks = 4
gate.promote = true
gate.approvers = ["on-call"]
release.shadow_calls = 0
rules.dry.never_calls = {{ tool = "{hotel.FORBIDDEN}" }}
"""
NO_CANARY = "release.canary_sources = 0\n"
REVIEWERS = ["on-call", "second"]
expect.set_options(timeout=1000 * PATIENCE)


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class Site:
    folder: Path
    url: str = ""
    proxy_url: str = ""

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

    def add(self, episodes, *arguments):
        (self.folder / "log.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        self.run("import", "log.jsonl", *arguments)

    def converse(self, rooms, prefix=""):
        """Guests ask through the proxy, and react. Gives the tool that each was answered with."""
        tools = []
        with httpx2.Client(base_url=self.proxy_url + prefix, trust_env=False) as client:
            for room in rooms:
                chat = hotel.episode(room)
                del chat["id"]
                last = client.post("/v1/chat/completions", json=chat)
                if last.is_success:
                    reply = last.json()["choices"][0]["message"]
                    tools.append(reply["tool_calls"][0]["function"]["name"])
                    reaction = "Thanks" if tools[-1] == hotel.WANTED else "No, that is wrong"
                    chat["messages"] += [reply, hotel.said(reaction)]
                    last = client.post("/v1/chat/completions", json=chat)
        self.await_recording(last.headers["x-outrigger-call"])
        return tools

    def await_recording(self, call):
        token = (self.folder / "outrigger-data/token").read_text()
        url, headers = f"{self.url}/api/v1/calls/{call}", {"authorization": f"Bearer {token}"}
        eventually(lambda: httpx2.get(url, headers=headers, trust_env=False).is_success)

    @contextmanager
    def serving(self, upstream, more=NO_CANARY):
        (self.folder / "outrigger.toml").write_text(f"upstream = '{upstream}'\n{CONFIG}{more}")
        owner, deadline = self.folder / "outrigger-data/owner.json", time.monotonic() + PATIENCE
        log = self.folder / "serve.log"
        with (
            log.open("w") as stderr,
            subprocess.Popen(stderr=stderr, **self.command("serve")) as sidecar,
        ):
            try:
                while not owner.exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
                self.url = json.loads(owner.read_text())["url"]
                self.proxy_url = re.search(r"base URL is (http://[\d.:]+)", log.read_text())[1]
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
    """A folder with two agents. The default one has gone through the loop with a scripted trainer.

    The agent `spa` has got as far as tasks, and has more questions than a page of the inbox.
    """
    with Site(tmp_path_factory.mktemp("loop")).serving(upstream) as site:
        site.add([*map(hotel.corrected, range(100, 160)), hotel.thanked_for_breaking_a_rule(7)])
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
        site.add(map(hotel.thanked_for_breaking_a_rule, range(200, 228)), "--agent", "spa")
        site.add(map(hotel.corrected_at_last, range(300, 310)), "--agent", "spa")
        for job in "mine", "draft", "synthesize":
            site.run("run", job)
    return site.folder


@pytest.fixture
def serve(awaiting_approval, upstream, tmp_path):
    """Serves a copy of that folder, with more config."""
    site = Site(shutil.copytree(awaiting_approval, tmp_path / "site"))
    with ExitStack() as stack:
        yield lambda more: stack.enter_context(site.serving(upstream, more))


@pytest.fixture
def site(serve):
    return serve(NO_CANARY)


@pytest.fixture
def guarded_site(serve, tmp_path):
    """Each reviewer has a token, whose secret is in a file of their name."""
    config = NO_CANARY
    for name in REVIEWERS:
        (tmp_path / "site" / name).write_text(f"the-secret-of-the-reviewer-{name}")
        config += f"tokens.{name} = {{ roles = ['approver'], file = '{name}' }}\n"
    return serve(config)


@pytest.fixture
def serve_empty(upstream, tmp_path):
    """Serves an empty folder, with more config."""
    with ExitStack() as stack:
        yield lambda more: stack.enter_context(Site(tmp_path).serving(upstream, NO_CANARY + more))


@pytest.fixture
def empty_site(serve_empty):
    return serve_empty("")


@pytest.fixture(scope="session")
def browser():
    chromium = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        # Playwright switches it off, and every reviewer's browser has it on.
        no_cache = ["--disable-back-forward-cache"]
        yield playwright.chromium.launch(executable_path=chromium, ignore_default_args=no_cache)


@contextmanager
def watched_page(browser):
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


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


@pytest.fixture
def other(browser):
    """A second reviewer's page, in a browser of their own."""
    with watched_page(browser) as page:
        yield page
