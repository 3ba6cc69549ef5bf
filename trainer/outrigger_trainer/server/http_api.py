"""The server's HTTP routes: OpenAI's for chat, vLLM's for adapters."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from outrigger_trainer.chat_request import ChatRequest, Json, RequestError, describe_problems
from outrigger_trainer.sampling.sampler import Completion
from outrigger_trainer.server.engine import Engine
from outrigger_trainer.server.replies import Reply

MAX_BODY_BYTES = 1 << 20


class UnloadAdapter(BaseModel):
    lora_name: str = Field(min_length=1)


class LoadAdapter(UnloadAdapter):
    lora_path: str = Field(min_length=1)
    load_inplace: bool = False


def make_app(engine: Engine) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    for kind in (RequestError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _error_response)

    @app.post("/v1/chat/completions")
    async def chat(request: ChatRequest, connection: Request) -> Response:
        weights = engine.adapters.weights_of(request.model)
        engine.check_capacity()
        generation = engine.model.prepare(request)
        generation.weights = weights
        reply = Reply(engine.model.format, request, generation.prompt)
        updates = engine.generate(generation)
        if request.stream:
            return StreamingResponse(_events(reply, updates), media_type="text/event-stream")
        async with aclosing(updates):
            async for _ in updates:
                if await connection.is_disconnected():
                    return Response(status_code=499)
        return JSONResponse(reply.whole(generation.completions))

    @app.post("/tokenize")
    async def tokenize(request: ChatRequest) -> Json:
        engine.adapters.weights_of(request.model)
        tokens = engine.model.format.prompt(request)
        spellings = engine.model.format.tokenizer.convert_ids_to_tokens(tokens)
        return {"count": len(tokens), "tokens": tokens, "token_strs": spellings}

    @app.get("/v1/models")
    async def models() -> Json:
        base = engine.model.name
        cards: list[Json] = [{"id": base, "root": base, "parent": None}]
        for name, adapter in engine.adapters.loaded.items():
            cards.append({"id": name, "root": str(adapter.folder), "parent": base})
        common = {"object": "model", "created": 0, "owned_by": "outrigger"}
        return {"object": "list", "data": [card | common for card in cards]}

    @app.post("/v1/load_lora_adapter")
    async def load(request: LoadAdapter) -> Response:
        await engine.load_adapter(request.lora_name, Path(request.lora_path), request.load_inplace)
        return PlainTextResponse(f"Success: LoRA adapter '{request.lora_name}' added successfully.")

    @app.post("/v1/unload_lora_adapter")
    async def unload(request: UnloadAdapter) -> Response:
        await engine.unload_adapter(request.lora_name)
        return PlainTextResponse(
            f"Success: LoRA adapter '{request.lora_name}' removed successfully."
        )

    return app


async def _events(
    reply: Reply, updates: AsyncGenerator[list[Completion], None]
) -> AsyncIterator[str]:
    try:
        async with aclosing(updates):
            async for chunk in reply.chunks(updates):
                yield f"data: {json.dumps(chunk)}\n\n"
    except RequestError as error:
        yield f"data: {json.dumps(_error_body(str(error), error.status))}\n\n"
    else:
        yield "data: [DONE]\n\n"


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        message = describe_problems(error.errors())
        status = 400
    elif isinstance(error, HTTPException):
        message = error.detail
        status = error.status_code
    else:
        message = str(error)
        status = getattr(error, "status", 500)
    return JSONResponse(_error_body(message, status), status)


def _error_body(message: str, status: int) -> Json:
    kind = "NotFoundError" if status == 404 else "BadRequestError"
    return {"error": {"message": message, "type": kind, "param": None, "code": status}}
