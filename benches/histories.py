"""Disk, the recorder's CPU and the memory of `mine`, for long histories. Needs Linux.

The upstream is scripted. The texts are random, so that compression hides little: words of random
letters, and screenshots of random bytes. Distinct bytes are the JSON of each message, counted once.
"""

import argparse
import asyncio
import base64
import json
import random
import string
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import Json, Sidecar, disk_mb, serve, timed, upstream


@dataclass
class Load:
    agents: int
    turns: int
    result_bytes: int = 10_000
    screenshot_bytes: int = 0
    # How many of the last turns an agent sends, if not all.
    window: int | None = None
    # How many of the last results it sends, if it clears the others.
    results: int | None = None


LOADS = {
    "50 agents, 1 MB each": Load(agents=50, turns=100),
    "one agent, 1 MB": Load(agents=1, turns=100),
    "one agent, ten times the turns": Load(agents=1, turns=1000),
    "50 agents, short turns": Load(agents=50, turns=300, result_bytes=600),
    "60 screenshots": Load(agents=1, turns=60, result_bytes=20, screenshot_bytes=350_000),
    "10 agents, the last 20 turns": Load(agents=10, turns=200, window=20),
    "5 agents, the last 3 results": Load(agents=5, turns=600, result_bytes=3000, results=3),
}


def words(rng: random.Random, size: int) -> str:
    return "".join(rng.choices(string.ascii_lowercase + " " * 5, k=size))


def conversation(load: Load, agent: int, sizes: list[int]) -> Iterator[tuple[Json, Json]]:
    """Adds the size of each new message to `sizes`."""
    rng = random.Random(agent)
    turns: list[list[Json]] = []
    for _ in range(load.turns):
        sent = [message for turn in turns[-(load.window or load.turns) :] for message in turn]
        task = {"role": "user", "content": f"Do task {agent}."}
        call_id = f"call_{rng.randbytes(12).hex()}"
        function = {"name": "run", "arguments": json.dumps({"command": words(rng, 60)})}
        call = {"id": call_id, "type": "function", "function": function}
        reply: Json = {"role": "assistant", "content": words(rng, 200), "tool_calls": [call]}
        request = {"model": "agent", "user": f"u{agent}", "messages": [task, *sent]}
        yield request, {"choices": [{"message": reply, "finish_reason": "tool_calls"}]}

        result = words(rng, load.result_bytes)
        turn = [reply, {"role": "tool", "tool_call_id": call_id, "content": result}]
        if load.screenshot_bytes:
            image = base64.b64encode(rng.randbytes(load.screenshot_bytes)).decode()
            part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
            turn.append({"role": "user", "content": [part]})
        sizes.append(len(json.dumps(turn)))
        turns.append(turn)
        if load.results and len(turns) > load.results:
            turns[-1 - load.results][1]["content"] = "[cleared]"


def recorder_seconds(sidecar: Sidecar) -> float:
    """Of all its threads but the proxy's."""
    threads = Path(f"/proc/{sidecar.process.pid}/task").iterdir()
    others = (thread for thread in threads if (thread / "comm").read_text().strip() != "proxy")
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in others) / 1e9


async def measure(binary: str, load: Load, port: int, folder: Path) -> str:
    data, config = folder / "data", folder / "outrigger.toml"
    config.write_text('[episodes]\nquiet = "1s"\n')
    sizes: list[int] = []
    with serve(binary, port, data, config) as sidecar:
        plays = (sidecar.play(conversation(load, agent, sizes)) for agent in range(load.agents))
        await asyncio.gather(*plays)
        recorded = sidecar.metric("outrigger_calls_recorded_total")
        cpu = recorder_seconds(sidecar)
        await asyncio.sleep(3)
        disk, peak = disk_mb(data), sidecar.peak_memory_mb()
    mine = timed(binary, "run", "mine", "--data-dir", str(data), "--config", str(config))
    distinct = sum(sizes) / 1e6
    return (
        f"{recorded:.0f} of {len(sizes)} calls, {distinct:.1f} MB distinct,"
        f" {disk:.1f} MB on disk ({disk / distinct:.2f}), {1000 * cpu / recorded:.2f} ms a call,"
        f" sidecar {peak:.0f} MB; mine {mine}"
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    args = parser.parse_args()
    async with upstream() as port:
        for name in args.loads:
            print(name)
            for binary in args.binaries:
                with tempfile.TemporaryDirectory() as folder:
                    figures = await measure(binary, LOADS[name], port, Path(folder))
                print(f"  {binary}: {figures}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
