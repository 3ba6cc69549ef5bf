"""Measure how well a model foresees what tools return, as `echo` trains it to.

Each line of stdin is a conversation: `opening`, `tools`, and the messages `said` after them. The
loss is on the tool results in `said`.
"""

import argparse
import json
import sys
from pathlib import Path

from pydantic import ValidationError

from outrigger_trainer.chat_request import ChatRequest, Json, RequestError, describe_problems
from outrigger_trainer.command import CommandError, add_template_flag, command, read_template
from outrigger_trainer.model_files import ADAPTER_FILES


def measure(
    name: str, adapter: Path | None, conversations: list[Json], template: str | None = None
) -> Json:
    """The mean cross-entropy in nats a token. A result counts once after each distinct past."""
    import torch
    from peft import PeftModel

    from outrigger_trainer.methods.supervised_pairs import distinct, tool_result_pairs
    from outrigger_trainer.sampling.chat_model import ChatModel, training_device

    model = ChatModel(name, training_device(), template=template)
    pairs = []
    faults = []
    if adapter:
        PeftModel.from_pretrained(model.network, adapter)
    for it in conversations:
        try:
            opening = ChatRequest(model=name, messages=it["opening"], tools=it.get("tools") or [])
            pairs += tool_result_pairs(model, opening, it["said"], len(opening.messages))
        except RequestError as error:
            faults.append(str(error))
        except ValidationError as error:
            faults.append(describe_problems(error.errors()))
    if not (pairs := distinct(pairs)):
        cause = (
            f"{len(faults)} conversations did not fit ({faults[0]})" if faults else "none is given"
        )
        raise CommandError(f"no tool result can be measured; {cause}")
    with torch.no_grad():
        split = [[pairs[index] for index in it] for it in model.forward_passes.split(pairs)]
        logprobs = torch.cat([model.forward_passes.logprobs(model.network, it) for it in split])
    loss = -logprobs.mean().item()
    return {"loss": loss, "results": len(pairs), "tokens": len(logprobs), "left_out": len(faults)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="outrigger_trainer.world_loss", description=__doc__)
    parser.add_argument("--model", required=True, help="a hub name or a folder")
    parser.add_argument("--adapter", type=Path, help="a checkpoint's folder")
    add_template_flag(parser)
    args = parser.parse_args()
    with command() as emit:
        template = read_template(args.chat_template)
        if args.adapter and not all((args.adapter / it).is_file() for it in ADAPTER_FILES):
            raise CommandError(f"{args.adapter} needs the files {' and '.join(ADAPTER_FILES)}")
        try:
            lines = [json.loads(line) for line in sys.stdin if line.strip()]
            conversations = [
                {**it, "opening": it["opening"], "said": [*it["said"]]} for it in lines
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise CommandError(
                "each line of stdin must be JSON with `opening` and `said`"
            ) from error
        emit(**measure(args.model, args.adapter, conversations, template))


if __name__ == "__main__":
    main()
