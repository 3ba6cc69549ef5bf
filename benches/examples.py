"""What it costs a call to pick and add examples, beside the same calls with no checkpoint.

The upstream is scripted, and one connection makes the calls in turn. Each lesson joins the first
half of one of a field job's requests to the second half of another. The calls are its other cases.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from rig import HOST, Json, post, read_message, serve, upstream

CHECKPOINT = "checkpoint-" + "0" * 32
REPLY = {"choices": [{"message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}]}
PASSES = 10


def lesson(number: int, first: Json, second: Json) -> Json:
    start, end = (" ".join(it["content"] for it in case["messages"]) for case in (first, second))
    text = start[: len(start) // 2] + end[len(end) // 2 :]
    call = first["call"]
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    reply = {"role": "assistant", "tool_calls": [{"id": "", "function": function}]}
    example = {"request": text, "reply": reply}
    kind = json.dumps(call)
    return {"source": number, "key": text, "kind": kind, "is_anchor": False, "example": example}


def routing(job: Json, lessons: int) -> list[Json]:
    chance = random.Random(1)
    entries = [lesson(number, *chance.sample(job["traffic"], 2)) for number in range(lessons)]
    form = {"placement": "turns", "count": 5, "least_likeness": 0, "least_lead": -1}
    form["near_anchors"] = True
    examples = {CHECKPOINT: {"form": form, "entries": entries}}
    return [{"agent": "default", "model": "agent", "checkpoint": CHECKPOINT, "examples": examples}]


async def microseconds(binary: str, job: Json, lessons: int) -> list[float]:
    system = {"role": "system", "content": job["system"]}
    calls = [
        post(
            {"model": "agent", "messages": [system, *it["messages"]], "tools": job["tools"]}, REPLY
        )
        for it in job["seen"]
    ]
    async with upstream() as port:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch)
            with serve(binary, port, data):
                pass
            if lessons:
                (data / "routing.json").write_text(json.dumps(routing(job, lessons)))
            with serve(binary, port, data) as sidecar:
                reader, writer = await asyncio.open_connection(HOST, sidecar.port)
                times = []
                for call in calls * PASSES:
                    started = time.perf_counter()
                    writer.write(call)
                    await read_message(reader)
                    times.append(1e6 * (time.perf_counter() - started))
                writer.close()
                await sidecar.caught_up()
                last = json.loads(sidecar.get("/api/v1/calls?limit=1"))["items"][0]
                assert bool(last["checkpoint"]) == bool(lessons), "the routing did not apply"
    return times


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("job", type=Path, help="a field job whose cases have calls")
    parser.add_argument("--lessons", type=int, nargs="+", default=[0, 300, 10_000])
    args = parser.parse_args()
    job = json.loads(args.job.read_text())
    print("| lessons | median, µs | 99th percentile, µs |\n| --- | --- | --- |")
    for lessons in args.lessons:
        cuts = statistics.quantiles(await microseconds(args.binary, job, lessons), n=100)
        print(f"| {lessons:,} | {cuts[49]:.0f} | {cuts[98]:.0f} |")


if __name__ == "__main__":
    asyncio.run(main())
