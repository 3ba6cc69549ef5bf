"""The support agent: a job's prompt and tools, and the OpenAI SDK."""

from itertools import count
from typing import Literal, cast

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionMessage, ChatCompletionMessageParam

from support_desk.jobs import Job
from support_desk.orders import OrderBook
from support_desk.tools import schema

TEMPERATURE = 0.0
REPLY_TOKENS = 32
FAREWELL_TOKENS = 8


class Chat:
    """One customer's conversation with the agent."""

    def __init__(
        self, client: AsyncOpenAI, model: str, job: Job, book: OrderBook, customer: str
    ) -> None:
        self._client = client
        self._model = model
        self._job = job
        self._book = book
        self._customer = customer
        self._messages = list(job.prompt)

    async def send(self, text: str) -> str:
        """Act on a message, and return what the customer is shown."""
        self._messages.append({"role": "user", "content": text})
        replies = count(1)
        while True:
            called, shown = self._act(await self._ask("required", REPLY_TOKENS))
            if not self._job.goes_on(called, next(replies)):
                return shown

    async def end(self, text: str) -> str:
        """Answer the message a customer leaves as they close the chat. No tool may run."""
        self._messages.append({"role": "user", "content": text})
        return (await self._ask("none", FAREWELL_TOKENS)).content or ""

    def _act(self, message: ChatCompletionMessage) -> tuple[list[str], str]:
        """Run a reply's calls. Gives their names, and their results or else the reply's text."""
        calls = [call for call in message.tool_calls or [] if call.type == "function"]
        if not calls:
            self._messages.append({"role": "assistant", "content": message.content or ""})
            return [], message.content or ""

        results = []
        self._messages.append(cast(ChatCompletionMessageParam, message.to_dict()))
        for call in calls:
            result = self._job.run(
                self._book, self._customer, call.function.name, call.function.arguments
            )
            self._messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            results.append(result)
        return [call.function.name for call in calls], " ".join(results)

    async def _ask(
        self, tool_choice: Literal["required", "none"], max_tokens: int
    ) -> ChatCompletionMessage:
        completion = await self._client.chat.completions.create(
            model=self._model,
            messages=self._messages,
            tools=[schema(name) for name in self._job.tools],
            tool_choice=tool_choice,
            temperature=TEMPERATURE,
            max_tokens=max_tokens,
            user=self._customer,
        )
        return completion.choices[0].message
