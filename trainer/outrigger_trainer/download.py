"""Fetch a model from the Hugging Face hub, unless it is already on this machine."""

import argparse

from outrigger_trainer.command import command
from outrigger_trainer.model_files import model_folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="outrigger_trainer.download", description=__doc__)
    parser.add_argument("--model", required=True, help="a hub name or a folder")
    args = parser.parse_args()
    with command() as emit:
        emit(path=str(model_folder(args.model)))


if __name__ == "__main__":
    main()
