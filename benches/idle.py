"""What a run of each job costs when nothing has changed, in stores of several sizes. Needs Linux.

The episodes and the upstream are scripted. It also plays a judge, which is measured and benched.
The baseline is the same run made to read everything, as it is after a change of the config.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import HOST, Json, Sidecar, serve

JOBS = [
    "mine",
    "qualify",
    "judge",
    "draft",
    "audit",
    "simulate",
    "synthesize",
    "calibrate",
    "curate",
    "gate",
]
TOOLS = ["dim", "lock", "warm"]
CORRECTED_EVERY = 200
THANKED_EVERY = 100
REPEATS = 9
# Limits on one run's work would only make the first pass take many runs.
CONFIG = """
audit.max_episodes = 1_000_000
calibrate.max_tasks = 1_000_000
calibrate.generations = 0
rollouts.daily_tokens = 1_000_000_000
"""


def action(tool: str, room: int) -> Json:
    function = {"name": tool, "arguments": json.dumps({"room": room})}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


def episode(room: int) -> Json:
    tool = TOOLS[room % len(TOOLS)]
    messages: list[Json] = [{"role": "user", "content": f"{tool} room {room}"}]
    if room % CORRECTED_EVERY == 0:
        wrong = TOOLS[(room + 1) % len(TOOLS)]
        messages += [action(wrong, room), {"role": "user", "content": "No, that is wrong"}]
    messages += [action(tool, room), {"role": "tool", "tool_call_id": "1", "content": "done"}]
    if room % THANKED_EVERY == 0:
        messages.append({"role": "user", "content": "Thanks"})
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    return {"id": room, "user": f"u{room}", "model": "base", "tools": tools, "messages": messages}


class Upstream(BaseHTTPRequestHandler):
    """A model that gets every task wrong."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choice = {"message": {"role": "assistant", "content": "Soon."}, "finish_reason": "stop"}
        choices = [choice | {"index": index} for index in range(request.get("n", 1))]
        body = json.dumps({"choices": choices}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def run(sidecar: Sidecar, job: str) -> tuple[float, str]:
    """The milliseconds that the run records for itself, and its note."""
    record = json.loads(sidecar.get(f"/api/v1/jobs/{job}/runs", "POST"))
    if record["state"] != "done":
        raise SystemExit(f"{job} failed: {record['note']}")
    start, end = (datetime.fromisoformat(record[key]) for key in ("started_at", "finished_at"))
    return (end - start).total_seconds() * 1000, record["note"]


def measure(binary: str, size: int, port: int, folder: Path) -> dict[str, tuple[float, float]]:
    """By job, the milliseconds of an idle run and of a run that reads everything."""
    data, log, config = folder / "data", folder / "log.jsonl", folder / "outrigger.toml"
    log.write_text("".join(json.dumps(episode(room)) + "\n" for room in range(size)))
    subprocess.run([binary, "import", log, "--data-dir", data], check=True, capture_output=True)
    judge = f"{{url = 'http://{HOST}:{port}/v1', model = 'judge', roles = ['judge']}}"
    settings = f"{CONFIG}models.judge = {judge}\n"
    config.write_text(settings)
    with serve(binary, port, data, config) as sidecar:
        for job in JOBS:
            milliseconds, note = run(sidecar, job)
            print(f"{size} episodes, first {job}, {milliseconds / 1000:.1f} s: {note}", flush=True)
        times: dict[str, list[float]] = {job: [] for job in JOBS}
        for _ in range(REPEATS):
            for job in JOBS:
                times[job].append(run(sidecar, job)[0])
            time.sleep(0.2)
    print("the first idle runs:", {job: round(all_runs[0], 1) for job, all_runs in times.items()})
    config.write_text(settings + "webhook.inbox_every = '5h'\n")
    with serve(binary, port, data, config) as sidecar:
        return {job: (statistics.median(times[job]), run(sidecar, job)[0]) for job in JOBS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    upstream = ThreadingHTTPServer((HOST, 0), Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    results = {}
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            results[size] = measure(arguments.binary, size, upstream.server_port, Path(folder))
    print("job", *(f"idle at {size}, ms\treading all, ms" for size in results), sep="\t")
    for job in JOBS:
        figures = (f"{ms:.1f}" for by_job in results.values() for ms in by_job[job])
        print(job, *figures, sep="\t")


if __name__ == "__main__":
    main()
