"""The `--chat-template` flag of the commands that load a model."""

import argparse
from pathlib import Path

from outrigger_trainer.command import CommandError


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
