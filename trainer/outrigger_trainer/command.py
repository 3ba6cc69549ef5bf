"""What the commands share: JSON lines on stdout, one-line errors on stderr, and flags."""

import argparse
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path


class CommandError(Exception):
    """A failure the user can fix. The message gives the cause and the fix."""


class Interrupted(CommandError):
    """A failure that may pass by itself. A long-lived worker waits, and asks for a batch again."""


@contextmanager
def command() -> Iterator[Callable[..., None]]:
    """Run a command's body, giving it the only way to write to stdout."""
    stdout = sys.stdout

    def emit(**fields: object) -> None:
        print(json.dumps(fields), file=stdout, flush=True)

    # Ctrl-C must not wait for a long tensor operation to return to Python.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # By default torch's idle threads spin for milliseconds, which is ruinous on shared cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    try:
        with redirect_stdout(sys.stderr):
            yield emit
    except CommandError as error:
        sys.exit("error: " + " ".join(str(error).split()))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def positive_real(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def add_template_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--chat-template",
        type=Path,
        metavar="FILE",
        help="a Jinja template to use in place of the model's own",
    )


def read_template(file: Path | None) -> str | None:
    if file is None:
        return None
    try:
        text = file.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise CommandError(f"cannot read {file} ({error}); fix --chat-template") from error
    if not text.strip():
        raise CommandError(f"{file} is empty; fix --chat-template")
    return text
