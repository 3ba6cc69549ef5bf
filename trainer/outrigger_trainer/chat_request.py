"""The part of OpenAI's chat-completion request that the server and the worker understand."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

Json = dict[str, Any]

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
    id: str | None = None
    function: FunctionCall


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] | None = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    """What vLLM and Ollama call `reasoning_content`."""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class Function(BaseModel):
    """A template is shown these fields in this order, as by vLLM."""

    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = Field(default=None, exclude_if=lambda strict: strict is None)

    @property
    def parameter_names(self) -> list[str]:
        properties = (self.parameters or {}).get("properties")
        return list(properties) if isinstance(properties, dict) else []


class Tool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class FunctionName(BaseModel):
    name: str


class NamedChoice(BaseModel):
    function: FunctionName


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] = []
    tool_choice: Literal["auto", "none", "required"] | NamedChoice = "auto"
    chat_template_kwargs: Json = {}
    reasoning_effort: str | None = None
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

    @model_validator(mode="after")
    def _choice_has_a_tool(self) -> Self:
        if isinstance(self.tool_choice, NamedChoice) and not self.callable_tools:
            name = self.tool_choice.function.name
            raise ValueError(f"tool_choice names `{name}`, which is not among the tools")
        if self.tool_choice == "required" and not self.tools:
            raise ValueError('tool_choice "required" needs tools')
        return self

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def callable_tools(self) -> list[Tool]:
        if isinstance(self.tool_choice, NamedChoice):
            return [it for it in self.tools if it.function.name == self.tool_choice.function.name]
        return [] if self.tool_choice == "none" else self.tools


def describe_problems(errors: Sequence[Any]) -> str:
    """Pydantic's errors on one line."""
    places = (".".join(map(str, error["loc"])) or "request" for error in errors)
    return "; ".join(f"{at}: {error['msg']}" for at, error in zip(places, errors, strict=True))
