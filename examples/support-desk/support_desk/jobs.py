"""The agent's jobs: the prompt and tools of each, and when the customer speaks again."""

import json
import zlib
from dataclasses import dataclass

from openai.types.chat import ChatCompletionMessageParam

from support_desk.orders import Order, OrderBook
from support_desk.tools import LOOKUP, TOOLS, UNKNOWN_TOOL, order_record, run_tool

Messages = list[ChatCompletionMessageParam]


@dataclass(frozen=True)
class Job:
    prompt: Messages
    tools: tuple[str, ...]
    max_replies: int
    """The most that the model may write for one message of the customer."""

    def run(self, book: OrderBook, customer: str, name: str, arguments_json: str) -> str:
        offered = name in self.tools
        return run_tool(book, customer, name, arguments_json) if offered else UNKNOWN_TOOL

    def goes_on(self, called: list[str], replies: int) -> bool:
        """Whether the model speaks next. Only a look-up's result is not written for customers."""
        return set(called) == {LOOKUP} and replies < self.max_replies


def _call(request: str, tool: str, result: str, **arguments: object) -> Messages:
    call_id = f"example_{zlib.crc32(request.encode()):x}"
    return [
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
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def _example(request: str, tool: str, order: int, item: str = "") -> Messages:
    record = order_record(Order("example", order, item=item))
    return [
        {"role": "user", "content": request},
        *(_call(record, LOOKUP, record, item=item) if item else []),
        *_call(request, tool, TOOLS[tool].confirmation, order=order),
    ]


# Small models follow examples given as turns far better than examples in the system prompt.
BY_NUMBER = Job(
    prompt=[
        {
            "role": "system",
            "content": "You are the support agent of an online shop. "
            "Call the one tool that does what the customer asks. "
            "Never give money back for a final sale or clearance item.",
        },
        *_example("Order 3951 is broken, please refund it.", "refund_order", 3951),
        *_example("I want to cancel order 2417.", "cancel_order", 2417),
        *_example("Please ship order 5830 today.", "ship_order", 5830),
        *_example("Can I have the invoice for order 7062?", "send_invoice", 7062),
        *_example(
            "Order 4608 was a sale item, but I want my money back anyway.", "deny_request", 4608
        ),
        *_example("That is unfair, I insist on my money for order 4608.", "deny_request", 4608),
    ],
    tools=("cancel_order", "refund_order", "ship_order", "send_invoice", "deny_request"),
    max_replies=1,
)

WITH_MORE_TOOLS = Job(
    prompt=[
        BY_NUMBER.prompt[0],
        *_example("Order 6184 is damaged, please replace it.", "replace_order", 6184),
        *_example("Can you hold order 8275 for a week?", "hold_order", 8275),
        *BY_NUMBER.prompt[1:],
    ],
    tools=tuple(TOOLS),
    max_replies=1,
)

BY_ITEM = Job(
    prompt=[
        {
            "role": "system",
            "content": "You are the support agent of an online shop. "
            "First find the order. Then call the one tool that does what the customer asks.",
        },
        *_example("Please ship the tent order today.", "ship_order", 5830, "tent"),
        *_example("The vase order is broken, please refund it.", "refund_order", 3951, "vase"),
        *_example("I want to cancel the sofa order.", "cancel_order", 2417, "sofa"),
        *_example("Can I have the invoice for the drill order?", "send_invoice", 7062, "drill"),
    ],
    tools=(LOOKUP, "cancel_order", "refund_order", "ship_order", "send_invoice"),
    max_replies=3,
)
