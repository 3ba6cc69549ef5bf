"""The proxy's latency at a steady rate: at rest, and while a plugin misbehaves.

The upstream is scripted. Every other call goes straight to it, which shows how much of a delay is
the machine's. EPISODES are JSON Lines of `tools` and `messages`.
"""

import argparse
import asyncio
import hashlib
import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from rig import HOST, Json, Sidecar, calls_of, post, read_message, serve, upstream

UNRULY = Path(__file__).resolve().parents[1] / "plugins/fixtures/built/unruly.wasm"
ORDERS = ["loop", "sleep", "allocate", "overflow", "flood", "return too much"]
# With ten failures, the plugin would be set aside in the middle of the run.
EPISODES_PER_RUN = 8
PATIENCE = 30
Result = TypeVar("Result")


@dataclass
class Caller:
    """It opens another connection when all are busy, so a slow reply holds back no later call."""

    port: int
    requests: Iterator[bytes]
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = field(default_factory=list)
    milliseconds: list[float] = field(default_factory=list)

    async def call(self) -> None:
        started = time.perf_counter()
        connection = (
            self.idle.pop() if self.idle else await asyncio.open_connection(HOST, self.port)
        )
        reader, writer = connection
        writer.write(next(self.requests))
        _, body = await asyncio.wait_for(read_message(reader), PATIENCE)
        self.milliseconds.append(1000 * (time.perf_counter() - started))
        self.idle.append(connection)
        if not body.startswith(b'{"choices"'):
            sys.exit(f"a call failed: {body!r}")

    def __str__(self) -> str:
        percentiles = statistics.quantiles(self.milliseconds, n=100, method="inclusive")
        return f"p50 {percentiles[49]:.2f} ms, p99 {percentiles[98]:.2f} ms"


async def call_during(work: Awaitable[Result], callers: list[Caller], rate: float) -> Result:
    working = asyncio.ensure_future(work)
    due = time.perf_counter()
    async with asyncio.TaskGroup() as calls:
        for caller in itertools.cycle(callers):
            if working.done():
                break
            calls.create_task(caller.call())
            due += 1 / rate / len(callers)
            await asyncio.sleep(due - time.perf_counter())
    return working.result()


def import_orders(binary: str, order: str, data: Path) -> None:
    messages = [{"role": "user", "content": order}, {"role": "assistant", "content": "Done."}]
    episodes = ({"id": n, "user": f"u{n}", "messages": messages} for n in range(EPISODES_PER_RUN))
    log = data.with_suffix(".jsonl")
    log.write_text("\n".join(map(json.dumps, episodes)))
    subprocess.run([binary, "import", log, "--data-dir", data], check=True, capture_output=True)


def with_config(binary: str, config: Path) -> str:
    """A program that runs the binary under this config, which starts empty."""
    config.touch()
    program = config.with_suffix(".sh")
    command = f'{shlex.quote(binary)} "$@" --config {shlex.quote(str(config))}'
    program.write_text(f"#!/bin/sh\nexec {command}")
    program.chmod(0o700)
    return str(program)


def mine(sidecar: Sidecar, config: Path, name: str) -> int:
    """Runs the plugin under a new name, so that it has a clean record, and counts its failures."""
    sha256 = hashlib.sha256(UNRULY.read_bytes()).hexdigest()
    table = {"path": str(UNRULY), "sha256": sha256, "grants": ["log"]}
    config.write_text("".join(f"plugin.{name}.{key} = {json.dumps(table[key])}\n" for key in table))
    run: Json = json.loads(sidecar.get("/api/v1/jobs/mine/runs", "POST"))
    failures = int(run["plugins"].get(name, {}).get("failures", 0))
    if failures != EPISODES_PER_RUN:
        raise RuntimeError(f"the plugin was not stopped on each episode: {run}")
    return failures


async def measure(args: argparse.Namespace, requests: list[bytes], order: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, config = Path(folder, "data"), Path(folder, "outrigger.toml")
        import_orders(args.binary, order or "behave", data)
        async with upstream() as port:
            with serve(with_config(args.binary, config), port, data) as sidecar:
                proxied = Caller(sidecar.port, itertools.cycle(requests))
                direct = Caller(port, itertools.cycle(requests))
                stopped = 0
                while len(proxied.milliseconds) < args.seconds * args.rate:
                    if order:
                        run = asyncio.to_thread(mine, sidecar, config, f"unruly-{stopped}")
                        stopped += await call_during(run, [proxied, direct], args.rate)
                    else:
                        await call_during(asyncio.sleep(1), [proxied, direct], args.rate)
                await sidecar.caught_up()
                made = len(proxied.milliseconds)
                lost = made - int(sidecar.metric("outrigger_calls_recorded_total"))
                memory = sidecar.peak_memory_mb()
                for _, writer in proxied.idle + direct.idle:
                    writer.close()
    print(
        f"{order or 'at rest'}: {proxied} (direct: {direct}); {made} calls, {lost} lost;"
        f" {stopped} plugin calls stopped; peak memory {memory:.0f} MB",
        flush=True,
    )
    if lost:
        sys.exit("the sidecar did not record every call")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", nargs="+", type=Path)
    parser.add_argument("--rate", type=float, default=100, help="proxied calls a second")
    parser.add_argument("--seconds", type=float, default=30, help="at least, for each order")
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=ORDERS)
    args = parser.parse_args()
    lines = (line for path in args.episodes for line in path.read_bytes().splitlines())
    requests = [post(*call) for line in lines for call in calls_of(json.loads(line))]
    for order in [None, *args.orders]:
        await measure(args, requests, order)


if __name__ == "__main__":
    asyncio.run(main())
