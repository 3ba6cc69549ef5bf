"""How many valid tasks a folder of documents and a git repository give.

For documents, name an OpenAI-compatible server for each role, such as llama.cpp's. For a
repository, put its test command after `--`. It runs only the repository's own commits.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from labelled import Commands
from rig import Json

# A local server answers one request at a time, and slowly.
PATIENCE = "llm = { concurrency = 1, timeout = '10m' }\nplugins.wait_limit = '2h'\n"
STAGES = ("passages", "written", "checked", "confirmed")


def table(name: str, keys: Json) -> str:
    given = {key: value for key, value in keys.items() if value is not None}
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(it)}\n" for key, it in given.items())


def config(args: argparse.Namespace) -> str:
    settings = {key: value for key, value in (it.split("=", 1) for it in args.set)}
    tables = {"plugin.scribe.settings": settings}
    if args.folder:
        tables["documents.bench"] = {"folder": str(args.folder.resolve()), "model": "policy"}
        for role, (url, model) in {"writer": args.writer, "checker": args.checker}.items():
            tables[f"models.{role}"] = {"url": url, "model": model, "roles": [role]}
    if args.repository:
        tables["repositories.bench"] = {
            "path": str(args.repository.resolve()),
            "model": "policy",
            "branch": args.branch,
            "paths": args.paths,
            "test_command": args.test_command,
            "concurrency": 1,
        }
    return PATIENCE + "".join(table(name, keys) for name, keys in tables.items())


def lines(outrigger: Commands, *words: str) -> list[Json]:
    return [json.loads(line) for line in outrigger.run(*words, "--json").splitlines()]


def logged_counts(logs: list[Json]) -> Counter[str]:
    """From lines such as `passages: 3, written: 5` and `no task: REASON`."""
    counts = Counter[str]()
    for log in logs:
        for line in log["log"].splitlines():
            if line.startswith("no task"):
                counts[line] += 1
                continue
            for name, count in (part.split(": ") for part in line.split(", ")):
                counts[name if name in STAGES else f"dropped: {name}"] += int(count)
        counts.update(["calls that failed"] if log["error"] else [])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--writer", nargs=2, metavar=("URL", "MODEL"))
    parser.add_argument("--checker", nargs=2, metavar=("URL", "MODEL"))
    parser.add_argument("--repository", type=Path)
    parser.add_argument("--branch")
    parser.add_argument("--path", action="append", dest="paths", help="a pathspec")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for scribe")
    parser.add_argument("--keep", type=Path, help="keeps the tasks and the models' replies here")
    parser.add_argument("test_command", nargs="*")
    args = parser.parse_intermixed_args()
    if not (
        (args.folder and args.writer and args.checker) or (args.repository and args.test_command)
    ):
        parser.error("give --folder, --writer and --checker, or --repository and a test command")

    with tempfile.TemporaryDirectory() as scratch:
        place = args.keep or Path(scratch)
        place.mkdir(parents=True, exist_ok=True)
        outrigger = Commands(args.binary, place, config(args))
        outrigger.import_unlabelled([])  # Makes the data folder.
        started = time.monotonic()
        [run] = lines(outrigger, "run", "synthesize")
        seconds = time.monotonic() - started
        counts = logged_counts(lines(outrigger, "plugin", "log", run["id"]))
        counts.update(f"refused: {it['fault']}" for it in lines(outrigger, "tasks", "--refused"))
        tasks = outrigger.rows("tasks")

    print(f"{run['note']}\n\n| | count |\n| --- | --- |")
    for name, count in [*counts.items(), ("valid tasks", len(tasks)), ("seconds", round(seconds))]:
        print(f"| {name} | {count} |")
    print()
    for task in tasks:
        location, opening = task["location"], task["opening"][0]["content"]
        if location["kind"] == "document":
            print(f"- {location['path']}: {opening} **{task['reference'][0]['content']}**")
        else:
            print(f"- {location['hash'][:7]}: an opening of {len(opening):,} characters")


if __name__ == "__main__":
    main()
