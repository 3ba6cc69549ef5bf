"""Serve a small chat model and its LoRA adapters on loopback, with OpenAI's API."""

import argparse
import socket

from outrigger_trainer.command import CommandError, add_template_flag, command, read_template


def main() -> None:
    parser = argparse.ArgumentParser(prog="outrigger_trainer.serve", description=__doc__)
    parser.add_argument("--model", required=True, help="a hub name or a folder")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    add_template_flag(parser)
    args = parser.parse_args()
    with command() as emit:
        template = read_template(args.chat_template)
        try:
            listener = socket.create_server(("127.0.0.1", args.port), backlog=2048)
        except (OSError, OverflowError) as error:
            raise CommandError(
                f"cannot listen on port {args.port} ({error}); pass another --port"
            ) from error

        # Imported late: torch takes seconds to load, and the port may be taken.
        import uvicorn

        from outrigger_trainer.sampling.chat_model import ChatModel
        from outrigger_trainer.server.engine import Engine
        from outrigger_trainer.server.http_api import make_app

        engine = Engine(lambda: ChatModel(args.model, template=template, may_use_bf16=True))
        config = uvicorn.Config(
            make_app(engine),
            log_level="warning",
            # Longer than clients keep idle connections, so that none is closed under a request.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=1,
        )
        emit(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
