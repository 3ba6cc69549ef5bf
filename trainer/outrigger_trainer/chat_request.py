"""The part of OpenAI's chat-completion request that the server and the worker understand."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from outrigger_trainer.tool_format import Json, plain_turn

MAX_CHOICES = 32


class RequestError(Exception):
    """A request that cannot be served, and the HTTP status that says so."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class FunctionCall(BaseModel):
    name: str
    arguments: str


class ToolCall(BaseModel):
    function: FunctionCall


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def plain_text(self) -> str:
        return plain_turn(self.model_dump())[1]


class Property(BaseModel):
    type: Any = None
    description: str | None = None
    enum: list[Any] = []


class Parameters(BaseModel):
    properties: dict[str, Property] = {}


class Function(BaseModel):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Parameters | None = None


class Tool(BaseModel):
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] = []
    tool_choice: Literal["auto", "none", "required"] = "auto"
    n: int = Field(default=1, ge=1, le=MAX_CHOICES)
    temperature: float = Field(default=1.0, ge=0, le=2)
    top_p: float = Field(default=1.0, gt=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    logprobs: bool = False
    stop: Any = None
    top_logprobs: Any = None
    response_format: Any = None

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, body: Any) -> Any:
        if isinstance(body, dict):
            return {key: value for key, value in body.items() if value is not None}
        return body

    @field_validator("stop", "top_logprobs", "response_format")
    @classmethod
    def _refuse(cls, value: Any) -> None:
        """Ignoring these would silently give the caller something it did not ask for."""
        if value and value != {"type": "text"}:
            raise ValueError("not supported by this server")

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def tool_schemas(self) -> list[Json]:
        return [tool.model_dump() for tool in self.tools]

    @property
    def callable_tools(self) -> list[Json]:
        return [] if self.tool_choice == "none" else self.tool_schemas


def describe_problems(errors: Sequence[Any]) -> str:
    """Pydantic's errors on one line."""
    return "; ".join(f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors)
