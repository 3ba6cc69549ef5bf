"""The time to a stream's first byte after a large request: direct, through nginx, and through us.

The upstream is scripted, and answers once it has the whole request. Needs nginx.
"""

import argparse
import asyncio
import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig import HOST, free_port, post, serve, upstream

ROUNDS = 200


@contextlib.contextmanager
def nginx(folder: Path, upstream_port: int) -> Iterator[int]:
    port = free_port()
    config = folder / "nginx.conf"
    config.write_text(
        f"daemon off; pid {folder}/nginx.pid; events {{}} http {{ access_log off;"
        " client_max_body_size 64m; client_body_buffer_size 64m;"
        f" server {{ listen {HOST}:{port}; location / {{ proxy_pass http://{HOST}:{upstream_port};"
        " proxy_http_version 1.1; proxy_buffering off; } } }"
    )
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", config]) as process:
        try:
            time.sleep(1)
            yield port
        finally:
            process.terminate()


async def first_byte_ms(port: int, request: bytes) -> float:
    reader, writer = await asyncio.open_connection(HOST, port)
    started = time.perf_counter()
    writer.write(request)
    await reader.readuntil(b"word")
    milliseconds = 1000 * (time.perf_counter() - started)
    writer.close()
    await asyncio.sleep(0.02)
    return milliseconds


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+")
    parser.add_argument("--bytes", type=int, default=1_000_000)
    args = parser.parse_args()
    messages = [{"role": "user", "content": "word " * (args.bytes // 5)}]
    request = post({"model": "agent", "stream": True, "messages": messages}, None)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        async with upstream() as direct:
            ports = {"direct": direct, "nginx": stack.enter_context(nginx(Path(folder), direct))}
            for number, binary in enumerate(args.binaries):
                data = Path(folder, str(number))
                ports[binary] = stack.enter_context(serve(binary, direct, data)).port
            times: dict[str, list[float]] = {name: [] for name in ports}
            for _ in range(ROUNDS):
                for name, port in ports.items():
                    times[name].append(await first_byte_ms(port, request))
    for name, milliseconds in times.items():
        print(f"{name}: p50 {statistics.median(milliseconds):.2f} ms")


if __name__ == "__main__":
    asyncio.run(main())
