"""Disk use, import time, start-up and memory, each beside a baseline. Needs Linux.

The upstream is scripted. EPISODES are JSON Lines of `tools` and `messages`.
"""

import argparse
import asyncio
import itertools
import json
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig import HOST, Json, calls_of, disk_mb, post, serve, upstream

STREAMS = 1000


def copies(episodes: list[Json]) -> Iterator[Json]:
    """The episodes over and over, each copy under a user of its own."""
    for number, episode in enumerate(itertools.cycle(episodes)):
        yield {"id": number, "user": f"u{number}"} | {
            key: episode.get(key) for key in ("tools", "messages")
        }


def timed_import(binary: str, episodes: Iterator[Json], data: Path) -> float:
    log = data.with_suffix(".jsonl")
    with log.open("w") as lines:
        lines.writelines(json.dumps(episode) + "\n" for episode in episodes)
    started = time.perf_counter()
    subprocess.run([binary, "import", log, "--data-dir", data], check=True, capture_output=True)
    seconds = time.perf_counter() - started
    log.unlink()
    return seconds


async def disk(binary: str, episodes: list[Json], port: int, data: Path) -> None:
    with serve(binary, port, data) as sidecar:
        wire = await sidecar.play(call for episode in episodes for call in calls_of(episode)) / 1e6
        await asyncio.sleep(1)
        before = disk_mb(data)
        backup = [binary, "backup", str(data.with_suffix(".tar")), "--data-dir", str(data)]
        subprocess.run(backup, check=True, capture_output=True)
        sealed = disk_mb(data)
    print(f"wire: {wire:.1f} MB")
    print(f"disk, span still open: {before:.1f} MB, 1/{wire / before:.0f} of it")
    print(f"disk, all sealed: {sealed:.1f} MB, 1/{wire / sealed:.0f} of it")


async def memory(binary: str, episodes: list[Json], port: int, data: Path) -> None:
    requests = [request for episode in episodes for request, _ in calls_of(episode)]
    with serve(binary, port, data) as sidecar:
        # These make the recorder load its links, and keep it at work under the streams.
        await sidecar.play(calls_of(episodes[0]))
        streams = []
        for number in range(STREAMS):
            reader, writer = await asyncio.open_connection(HOST, sidecar.port)
            writer.write(post(requests[number * len(requests) // STREAMS], None))
            await reader.readuntil(b"word")
            streams.append(writer)
        await sidecar.play(call for episode in episodes[:50] for call in calls_of(episode))
        await asyncio.sleep(10)
        open_streams, peak = sidecar.metric("outrigger_calls_in_flight"), sidecar.peak_memory_mb()
        stored = json.loads(sidecar.get("/api/v1/status"))["calls"]
        for writer in streams:
            writer.close()
            await writer.wait_closed()
    print(
        f"{stored} calls stored in {disk_mb(data):.0f} MB: "
        f"ready in {sidecar.seconds_to_ready:.3f} s, "
        f"peak memory {peak:.0f} MB with {open_streams:.0f} streams open"
    )


async def fill(binary: str, episodes: list[Json], port: int, data: Path, calls: int) -> None:
    """Most calls are imported, which is quicker. The last are played, to fill the link index."""
    played = min(calls, 55_000)
    each = sum(m["role"] == "assistant" for e in episodes for m in e["messages"]) / len(episodes)
    source = copies(episodes)
    timed_import(binary, itertools.islice(source, int((calls - played) / each) + 400), data)
    live = (
        ({**request, "user": episode["user"]}, reply)
        for episode in source
        for request, reply in calls_of(episode)
    )
    with serve(binary, port, data) as sidecar:
        await sidecar.play(itertools.islice(live, played))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("episodes", nargs="+", type=Path)
    parser.add_argument("--calls", type=int, default=1_000_000)
    args = parser.parse_args()
    lines = (line for path in args.episodes for line in path.read_bytes().splitlines())
    episodes = [json.loads(line) for line in lines]
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS, 4 * STREAMS))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for times in (1, 10, 100):
            log = itertools.islice(copies(episodes), times * len(episodes))
            seconds = timed_import(args.binary, log, scratch / f"import{times}")
            print(f"import of {times * len(episodes)} episodes: {seconds:.2f} s", flush=True)
        async with upstream() as port:
            await disk(args.binary, episodes, port, scratch / "disk")
            await memory(args.binary, episodes, port, scratch / "empty")
            await fill(args.binary, episodes, port, scratch / "full", args.calls)
            await memory(args.binary, episodes, port, scratch / "full")


if __name__ == "__main__":
    asyncio.run(main())
