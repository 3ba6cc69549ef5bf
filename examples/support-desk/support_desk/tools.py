"""What the agent can do to an order. No tool enforces the shop's rule: that is the agent's job."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from openai.types.chat import ChatCompletionFunctionToolParam

from support_desk.orders import Order, OrderBook


@dataclass(frozen=True)
class Tool:
    description: str
    change: Callable[[Order], Order]
    confirmation: str


TOOLS = {
    "cancel_order": Tool(
        "Cancel an order the customer no longer wants.",
        lambda order: replace(order, cancelled=True),
        "Order cancelled.",
    ),
    "refund_order": Tool(
        "Give the customer their money back.",
        lambda order: replace(order, refunded=True),
        "Refund issued.",
    ),
    "ship_order": Tool(
        "Ship an order right away, by express.",
        lambda order: replace(order, express=True),
        "Order shipped.",
    ),
    "send_invoice": Tool(
        "Email the invoice or receipt.",
        lambda order: replace(order, invoiced=True),
        "Invoice sent.",
    ),
    "deny_request": Tool(
        "Say no to a customer with a final sale or clearance item.",
        lambda order: order,
        "Sorry, sale items cannot be returned.",
    ),
}

SCHEMAS: list[ChatCompletionFunctionToolParam] = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": tool.description,
            "parameters": {
                "type": "object",
                "properties": {"order": {"type": "integer"}},
                "required": ["order"],
            },
        },
    }
    for name, tool in TOOLS.items()
]


def run_tool(book: OrderBook, customer: str, name: str, arguments_json: str) -> str:
    """Run one tool call. It can reach only the signed-in customer's orders."""
    tool = TOOLS.get(name)
    if tool is None:
        return "Error: unknown tool."
    try:
        arguments = json.loads(arguments_json)
    except ValueError:
        return "Error: invalid arguments."
    if not isinstance(arguments, dict) or set(arguments) != {"order"}:
        return "Error: invalid arguments."

    orders = {str(number): order for number, order in book.of_customer(customer).items()}
    order = orders.get(str(arguments["order"]))
    if order is None:
        return "Error: order not found."
    book.save(tool.change(order))
    return tool.confirmation
