"""The loss on held-out tool results, for the base model and each adapter in some data folders.

The results are what the agent's real tools returned in the episodes that the first folder's
held-out tasks came from. No folder is changed. Lower is better: `echo` should beat `grpo`.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from rig import HOST, Json, Sidecar, serve

TRAINER = Path(__file__).resolve().parents[1] / "trainer"


def listed(sidecar: Sidecar, noun: str) -> Iterator[Json]:
    query = ""
    while True:
        page = json.loads(sidecar.get(f"/api/v1/{noun}{query}"))
        yield from page["items"]
        if page["next"] is None:
            return
        query = f"?after={quote(page['next'], safe='')}"


def held_out(sidecar: Sidecar) -> Iterator[Json]:
    """What precedes the model's first reply may be examples, which training tasks have too."""
    tasks = [it for it in listed(sidecar, "tasks") if it["split"] == "held-out"]
    for source, task in {it["source"]: it for it in tasks if not it["location"]}.items():
        episode = json.loads(sidecar.get(f"/api/v1/episodes/{source}"))
        messages, first = episode["messages"], episode["replies"][0]["turn"]
        yield {"opening": messages[:first], "said": messages[first:], "tools": task["tools"]}


def read(binary: str, data: Path) -> tuple[str, list[Json]]:
    """The model that was trained, and the held-out conversations."""
    with tempfile.TemporaryDirectory() as scratch, socket.create_server((HOST, 0)) as silent:
        copy = Path(shutil.copytree(data, Path(scratch) / "data"))
        (copy / "config-path").unlink(missing_ok=True)
        with serve(binary, silent.getsockname()[1], copy) as sidecar:
            batch = next(listed(sidecar, "batches"), None) or sys.exit(f"{data} has no batch")
            return batch["model"], list(held_out(sidecar))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("data", type=Path, nargs="+", help="data folders that no sidecar is using")
    parser.add_argument("--python", default=sys.executable, help="with the trainer's packages")
    parser.add_argument("--model", help="where the base model is, if not under its batch's name")
    parser.add_argument("--chat-template", type=Path, help="the one that was trained with, if any")
    args = parser.parse_args()
    model, conversations = read(args.binary, args.data[0])
    pattern = "checkpoints/*/adapter_model.safetensors"
    adapters = [file.parent for data in args.data for file in sorted(data.glob(pattern))]

    print(f"{len(conversations)} held-out episodes\n\n  loss  results  tokens  left out  weights")
    for adapter in [None, *adapters]:
        command = [
            args.python,
            "-m",
            "outrigger_trainer.world_loss",
            "--model",
            args.model or model,
        ]
        if args.chat_template:
            command.append(f"--chat-template={args.chat_template}")
        done = subprocess.run(
            [*command, *([f"--adapter={adapter}"] if adapter else [])],
            input="".join(f"{json.dumps(it)}\n" for it in conversations),
            env={**os.environ, "PYTHONPATH": str(TRAINER)},
            stdout=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            sys.exit(done.returncode)
        row = "{loss:6.3f}  {results:7}  {tokens:6}  {left_out:8}".format(**json.loads(done.stdout))
        print(f"{row}  {adapter or 'base'}", flush=True)


if __name__ == "__main__":
    main()
