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
    "replace_order": Tool(
        "Send a new item in place of a damaged one.",
        lambda order: replace(order, replaced=True),
        "Replacement sent.",
    ),
    "hold_order": Tool(
        "Keep an order back until the customer is ready for it.",
        lambda order: replace(order, held=True),
        "Order on hold.",
    ),
}

LOOKUP = "find_order"
_LOOKUP_DESCRIPTION = "Find the order number of an item."
UNKNOWN_TOOL = "Error: unknown tool."


def schema(name: str) -> ChatCompletionFunctionToolParam:
    parameter, kind = _parameter(name)
    return {
        "type": "function",
        "function": {
            "name": name,
            "description": _LOOKUP_DESCRIPTION if name == LOOKUP else TOOLS[name].description,
            "parameters": {
                "type": "object",
                "properties": {parameter: {"type": kind}},
                "required": [parameter],
            },
        },
    }


def order_record(order: Order) -> str:
    return json.dumps({"item": order.item, "order": order.number})


def run_tool(book: OrderBook, customer: str, name: str, arguments_json: str) -> str:
    """Run one tool call. It can reach only the signed-in customer's orders."""
    if name != LOOKUP and name not in TOOLS:
        return UNKNOWN_TOOL
    try:
        arguments = json.loads(arguments_json)
    except ValueError:
        return "Error: invalid arguments."
    parameter, _ = _parameter(name)
    if not isinstance(arguments, dict) or set(arguments) != {parameter}:
        return "Error: invalid arguments."

    wanted, orders = str(arguments[parameter]), book.of_customer(customer).values()
    if name == LOOKUP:
        found = (order_record(order) for order in orders if order.item == wanted.lower())
        return next(found, "Error: item not found.")
    order = next((order for order in orders if str(order.number) == wanted), None)
    if order is None:
        return "Error: order not found."
    book.save(TOOLS[name].change(order))
    return TOOLS[name].confirmation


def _parameter(name: str) -> tuple[str, str]:
    return ("item", "string") if name == LOOKUP else ("order", "integer")
