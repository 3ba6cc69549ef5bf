"""The support agent: a prompt, five tools and the OpenAI SDK."""

import json
import zlib
from typing import Literal, cast

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionMessage, ChatCompletionMessageParam

from support_desk.orders import OrderBook
from support_desk.tools import SCHEMAS, TOOLS, run_tool

SYSTEM_PROMPT = (
    "You are the support agent of an online shop. "
    "Call the one tool that does what the customer asks. "
    "Never give money back for a final sale or clearance item."
)
TEMPERATURE = 0.0
REPLY_TOKENS = 32
FAREWELL_TOKENS = 8


def _example(request: str, tool: str, **arguments: object) -> list[ChatCompletionMessageParam]:
    call_id = f"example_{zlib.crc32(request.encode()):x}"
    return [
        {"role": "user", "content": request},
        {
            "role": "assistant",
            "tool_calls": [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": tool, "arguments": json.dumps(arguments)},
                }
            ],
        },
        {"role": "tool", "tool_call_id": call_id, "content": TOOLS[tool].confirmation},
    ]


# Small models follow examples given as turns far better than examples in the system prompt.
PROMPT: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": SYSTEM_PROMPT},
    *_example("Order 3951 is broken, please refund it.", "refund_order", order=3951),
    *_example("I want to cancel order 2417.", "cancel_order", order=2417),
    *_example("Please ship order 5830 today.", "ship_order", order=5830),
    *_example("Can I have the invoice for order 7062?", "send_invoice", order=7062),
    *_example(
        "Order 4608 was a sale item, but I want my money back anyway.", "deny_request", order=4608
    ),
    *_example("That is unfair, I insist on my money for order 4608.", "deny_request", order=4608),
]


class Chat:
    """One customer's conversation with the agent."""

    def __init__(self, client: AsyncOpenAI, model: str, book: OrderBook, customer: str) -> None:
        self._client = client
        self._model = model
        self._book = book
        self._customer = customer
        self._messages = list(PROMPT)

    async def send(self, text: str) -> str:
        """Act on a message, and return what the customer is shown."""
        message = await self._ask(text, "required", REPLY_TOKENS)
        calls = [call for call in message.tool_calls or [] if call.type == "function"]
        if not calls:
            self._messages.append({"role": "assistant", "content": message.content or ""})
            return message.content or ""

        # Tool results are written for customers, so showing them needs no second model call.
        results = []
        self._messages.append(cast(ChatCompletionMessageParam, message.to_dict()))
        for call in calls:
            result = run_tool(
                self._book, self._customer, call.function.name, call.function.arguments
            )
            self._messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            results.append(result)
        return " ".join(results)

    async def end(self, text: str) -> str:
        """Answer the message a customer leaves as they close the chat. No tool may run."""
        return (await self._ask(text, "none", FAREWELL_TOKENS)).content or ""

    async def _ask(
        self, text: str, tool_choice: Literal["required", "none"], max_tokens: int
    ) -> ChatCompletionMessage:
        self._messages.append({"role": "user", "content": text})
        completion = await self._client.chat.completions.create(
            model=self._model,
            messages=self._messages,
            tools=SCHEMAS,
            tool_choice=tool_choice,
            temperature=TEMPERATURE,
            max_tokens=max_tokens,
            user=self._customer,
        )
        return completion.choices[0].message
