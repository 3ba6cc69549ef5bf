"""What the benchmarks share: a scripted upstream, the sidecar, and an agent's connection."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
MIB = 1 << 20
Json = dict[str, Any]


def calls_of(episode: Json) -> Iterator[tuple[Json, Json]]:
    """The request and the reply of each of an episode's calls."""
    tools = {"tools": episode["tools"]} if episode.get("tools") else {}
    messages = episode["messages"]
    for turn, message in enumerate(messages):
        if message["role"] == "assistant" and any(m["role"] == "user" for m in messages[:turn]):
            request = {"model": "agent", "messages": messages[:turn], **tools}
            yield request, {"choices": [{"message": message, "finish_reason": "stop"}]}


async def read_message(reader: asyncio.StreamReader) -> tuple[dict[str, str], bytes]:
    lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[1:-2]
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    return headers, await reader.readexactly(int(headers.get("content-length", 0)))


def post(request: Json, reply: Json | None) -> bytes:
    """The upstream answers with the reply in the header, or with a stream that stays open."""
    body = json.dumps(request).encode()
    script = f"x-reply: {json.dumps(reply)}\r\n" if reply else ""
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: agent\r\n{script}"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


@contextlib.asynccontextmanager
async def upstream() -> AsyncIterator[int]:
    event = b'data: {"choices":[{"delta":{"content":"word "}}]}\n\n'

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while reply := (await read_message(reader))[0].get("x-reply"):
                writer.write(
                    f"HTTP/1.1 200 OK\r\ncontent-length: {len(reply)}\r\n\r\n{reply}".encode()
                )
            writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            while True:
                writer.write(b"%x\r\n%s\r\n" % (len(event), event))
                await writer.drain()
                await asyncio.sleep(0.1)

    server = await asyncio.start_server(answer, HOST, 0, backlog=4096, limit=MIB)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


def disk_mb(folder: Path) -> float:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total / 1e6


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mb:.0f} MB"


def timed(*command: str) -> Usage:
    """Its memory is read while it runs, since the kernel's own peak would count this process's."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(IndexError):
            peak = peak_memory_mb(process.pid)
        time.sleep(0.01)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak)


def peak_memory_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def authorization(data: Path) -> dict[str, str]:
    """The header for the admin API of the sidecar on this data folder. 0.1.0 has no token."""
    token = data / "token"
    return {"authorization": f"Bearer {token.read_text()}"} if token.exists() else {}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass
class Sidecar:
    process: subprocess.Popen[bytes]
    port: int
    admin_port: int
    data: Path
    seconds_to_ready: float = 0

    def get(self, path: str, method: str = "GET") -> str:
        url = f"http://{HOST}:{self.admin_port}{path}"
        request = urllib.request.Request(url, headers=authorization(self.data), method=method)
        with urllib.request.urlopen(request) as response:
            return str(response.read().decode())

    def metric(self, name: str) -> float:
        lines = self.get("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def peak_memory_mb(self) -> float:
        return peak_memory_mb(self.process.pid)

    async def caught_up(self) -> None:
        while self.metric("outrigger_queue_bytes") > 0:
            await asyncio.sleep(0.05)

    async def play(self, calls: Iterator[tuple[Json, Json]]) -> int:
        """Makes the calls in order, and gives the bytes of their bodies."""
        reader, writer = await asyncio.open_connection(HOST, self.port)
        size = 0
        for request, reply in calls:
            writer.write(post(request, reply))
            size += len(json.dumps(request)) + len((await read_message(reader))[1])
        writer.close()
        await self.caught_up()
        return size


@contextlib.contextmanager
def serve(
    binary: str, upstream_port: int, data: Path, config: Path | None = None
) -> Iterator[Sidecar]:
    port, admin_port = free_port(), free_port()
    command = [binary, "serve", f"--upstream=http://{HOST}:{upstream_port}", f"--data-dir={data}"]
    command += [f"--listen={HOST}:{port}", f"--admin-listen={HOST}:{admin_port}"]
    command += [f"--config={config}"] if config else []
    started = time.perf_counter()
    with subprocess.Popen(command, env={"OUTRIGGER_LOG": "warn"}) as process:
        sidecar = Sidecar(process, port, admin_port, data)
        try:
            while not sidecar.seconds_to_ready and process.poll() is None:
                with contextlib.suppress(OSError):
                    sidecar.get("/readyz")
                    sidecar.seconds_to_ready = time.perf_counter() - started
                time.sleep(0.002)
            yield sidecar
        finally:
            process.terminate()
