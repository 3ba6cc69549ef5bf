"""Three sidecars and a learner around a real S3 server, with a scripted model server.

Each call of an episode goes to the next sidecar. Each part is killed in turn, a checkpoint is
promoted and rolled back, and the learner is timed on a backlog. It exits with 1 if a call is lost
or counted twice, or an episode is split. It needs SeaweedFS's `weed`.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from pathlib import Path

from cluster import Node, Process, scripted_server, until
from labelled import read_set
from rig import HOST, Json, calls_of

CONFIG = """
train.method = "sft"
curate.min_tasks = 4
fleet = {{ role = "{}", bucket = "s3://traffic/fleet", ship_every = "{}s" }}
"""
SIGNATURE = {"by": "benchmark", "reason": "to time it"}
TRIES = 5
_PORTS = iter(range(12_000, 22_000))


def action(tool: str, room: int) -> Json:
    function = {"name": tool, "arguments": json.dumps({"room": room})}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


def corrected(room: int) -> Json:
    said = (f"Dim room {room}", "No, that is wrong", "Thanks")
    replies = (action("lock", room), action("dim", room), {"role": "assistant", "content": "Bye."})
    turns = (
        ({"role": "user", "content": text}, it) for text, it in zip(said, replies, strict=True)
    )
    tools = [{"type": "function", "function": {"name": it}} for it in ("lock", "dim")]
    return {"tools": tools, "messages": [it for turn in turns for it in turn]}


def port_pair() -> int:
    """SeaweedFS also takes the port 10,000 above each. Both are below the ephemeral range."""
    for port in _PORTS:
        with contextlib.suppress(OSError):
            socket.create_server((HOST, port)).close()
            socket.create_server((HOST, port + 10_000)).close()
            return port
    sys.exit("no port is free")


def s3_server(folder: Path) -> tuple[Process, dict[str, str]]:
    """Also gives the variables that lead to it."""
    folder.mkdir()
    ports = {part: port_pair() for part in ("master", "volume", "filer", "s3")}
    command = [
        shutil.which("weed") or sys.exit("install SeaweedFS"),
        "server",
        "-s3",
        f"-ip={HOST}",
    ]
    command += [f"-dir={folder}", "-s3.port.iceberg=0", "-volume.max=32"]
    command += ["-master.volumeSizeLimitMB=64", "-master.electionTimeout=1s"]
    command += [f"-{part}.port={port}" for part, port in ports.items()]
    command += [f"-{part}.localSocket={folder / part}.sock" for part in ("filer", "s3")]
    keys = {"AWS_ACCESS_KEY_ID": "benchmark", "AWS_SECRET_ACCESS_KEY": os.urandom(16).hex()}
    place = {"AWS_ENDPOINT": f"http://{HOST}:{ports['s3']}", "AWS_ALLOW_HTTP": "true"}
    return Process(command, keys, folder / "log"), keys | place


@dataclass
class Fleet:
    learner: Node
    sidecars: list[Node]
    episodes: Iterator[tuple[int, Json]]
    sent: list[list[str]] = field(default_factory=list)

    def converse(self, numbered: tuple[int, Json]) -> list[str]:
        number, episode = numbered
        sidecars = islice(cycle(self.sidecars), number % len(self.sidecars), None)
        calls = zip(sidecars, calls_of(episode), strict=False)
        return [it.call(ask | {"user": f"user {number}"}, reply)[0] for it, (ask, reply) in calls]

    def send(self, episodes: int) -> int:
        """Gives the count of calls."""
        with ThreadPoolExecutor(4) as pool:
            sent = list(pool.map(self.converse, list(islice(self.episodes, episodes))))
        self.sent += sent
        return sum(map(len, sent))

    def await_shipping(self, nodes: list[Node]) -> None:
        now = time.time()
        until("the calls", lambda: all(it.metric("fleet_synced") > now for it in nodes), 0.1)

    def check(self, after: str) -> None:
        self.await_shipping([self.learner])
        episode_of = {it["id"]: it["episode"] for it in self.learner.listed("calls")}
        found = [{episode_of.get(call) for call in calls} for calls in self.sent]
        sent, stored = sum(map(len, self.sent)), self.learner.ask("status")["calls"]
        lost = sum(call not in episode_of for calls in self.sent for call in calls)
        split = sum(len(it) > 1 for it in found)
        print(f"| {after} | {sent} | {stored} | {lost} | {split} of {len(found)} |", flush=True)
        if lost or split or stored != sent:
            sys.exit("the learner's calls are not those that were sent")


def kill_each_part(fleet: Fleet, bucket: Process) -> None:
    print("| killed | calls sent so far | at the learner | lost | episodes split |")
    print("| --- " * 5 + "|")
    fleet.send(30)
    fleet.check("nothing")
    for number, sidecar in enumerate(fleet.sidecars, start=1):
        fleet.send(10)
        time.sleep(1)  # A call reaches the disk within a second.
        sidecar.kill()
        sidecar.start()
        fleet.check(f"sidecar {number}")
    fleet.learner.kill()
    fleet.send(100)
    fleet.await_shipping(fleet.sidecars)
    fleet.learner.start()
    until("the first call", lambda: fleet.learner.metric("calls_recorded"), 0)
    fleet.learner.kill()
    fleet.learner.start()
    fleet.check("the learner, and again as it caught up")
    fleet.send(10)
    bucket.kill()
    fleet.send(30)
    time.sleep(1)
    fleet.sidecars[0].kill()
    fleet.sidecars[0].start()
    bucket.start()
    fleet.check("the bucket, and a sidecar meanwhile")


def time_ingest(fleet: Fleet, episodes: int) -> None:
    fleet.learner.kill()
    started, calls = time.monotonic(), fleet.send(episodes)
    sending = time.monotonic() - started
    fleet.await_shipping(fleet.sidecars)
    fleet.learner.start()
    seconds = until("the backlog", lambda: fleet.learner.metric("calls_recorded") >= calls, 0.05)
    print(f"\nthe learner takes in {calls} calls at {calls / seconds:.0f} a second", end="")
    print(f", in {fleet.learner.memory_mb():.0f} MB; they were sent at {calls / sending:.0f}\n")
    fleet.check("the learner, for a backlog")


def new_checkpoint(learner: Node) -> str:
    lines = (json.dumps(corrected(room) | {"model": "small"}) for room in range(20))
    learner.read("/api/v1/import?agent=default", "\n".join(lines).encode())
    for job in "mine", "draft", "synthesize", "calibrate", "curate":
        learner.ask(f"jobs/{job}/runs", {})
    batch = learner.ask("leases", {"worker": "w"})["batch"]["id"]
    fields = {"worker": "w", "adapter_config.json": "{}"}
    fields["adapter_model.safetensors"] = "\2\0\0\0\0\0\0\0{}"
    head = '--cut\r\ncontent-disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    form = "".join(head.format(*it) for it in fields.items()) + "--cut--\r\n"
    route, kind = f"/api/v1/batches/{batch}/checkpoint", "multipart/form-data; boundary=cut"
    return str(json.loads(learner.read(route, form.encode(), kind))["id"])


def time_releases(fleet: Fleet) -> None:
    checkpoint, (request, reply) = new_checkpoint(fleet.learner), next(calls_of(corrected(0)))

    def seconds(order: Json, model: str) -> float:
        started = time.monotonic()
        fleet.learner.ask("releases", {"checkpoint": checkpoint, **order, **SIGNATURE})
        small = request | {"model": "small"}
        until(model, lambda: all(it.call(small, reply)[1] == model for it in fleet.sidecars))
        return time.monotonic() - started

    promote, roll_back = {"act": "promote", "force": True, "now": True}, {"act": "rollback"}
    times = [(seconds(promote, checkpoint), seconds(roll_back, "small")) for _ in range(TRIES)]
    for name, each in zip(("promotion", "rollback"), zip(*times, strict=True), strict=True):
        print(f"a {name} reaches all three in {min(each):.2f} to {max(each):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("sets", type=Path, nargs="*", help="without any, short made-up episodes")
    parser.add_argument("--backlog", type=int, default=1500, help="episodes to time the learner on")
    parser.add_argument("--ship-every", type=int, default=2, help="in seconds")
    args = parser.parse_args()
    episodes = [it for path in args.sets for it in read_set(path)]
    numbered = enumerate(cycle(episodes) if episodes else map(corrected, count()))
    usual_reply = {"choices": [{"message": action("lock", 0), "finish_reason": "stop"}]}
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream = f'upstream = "{stack.enter_context(scripted_server(usual_reply))}"'
        bucket, variables = s3_server(root / "s3")

        def node(name: str, role: str) -> Node:
            config = upstream + CONFIG.format(role, args.ship_every)
            return Node(args.binary, root / name, config, variables)

        sidecars = [node(f"sidecar-{number}", "sidecar") for number in range(3)]
        fleet = Fleet(node("learner", "learner"), sidecars, numbered)
        for process in bucket, fleet.learner, *sidecars:
            stack.callback(process.kill)
            process.start()
        until("three sidecars", lambda: fleet.learner.metric("fleet_sidecars") == 3, 0.2)
        kill_each_part(fleet, bucket)
        time_ingest(fleet, args.backlog)
        time_releases(fleet)


if __name__ == "__main__":
    main()
