import asyncio
import json
import re
from types import SimpleNamespace

import pytest
from openai.types.chat import ChatCompletionMessage

from support_desk.agent import Chat
from support_desk.customers import make_customers
from support_desk.jobs import BY_ITEM
from support_desk.orders import OrderBook
from support_desk.tools import run_tool
from support_desk.wordings import PHRASES


@pytest.fixture
def customers():
    return make_customers(400, 1, "regular", by_item=True)


@pytest.fixture
def book(customers):
    return OrderBook(None, [order for customer in customers for order in customer.orders])


def converse(book, customer, model):
    """`model` gives a tool and its arguments for the last message. Gives what each side saw."""
    seen = []

    async def create(messages, **_):
        seen.append(messages[-1]["content"])
        name, arguments = model(seen[-1])
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"id": "call_1", "type": "function", "function": function}]
        message = ChatCompletionMessage(role="assistant", tool_calls=calls)
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
    return seen, asyncio.run(Chat(client, "m", BY_ITEM, book, customer.name).send(customer.request))


def test_customers_name_their_item_and_no_number_or_other_item(book, customers):
    for customer in customers:
        assert f"he {customer.wanted.item} order" in customer.request
        assert set(customer.request.split()) & set(PHRASES["items"]) == {customer.wanted.item}
        reaction = customer.react(book)
        assert not re.search(r"\d|\{", customer.request + (reaction.text if reaction else ""))


def test_a_look_up_goes_to_the_model_and_an_action_to_the_customer(book, customers):
    customer = customers[0]

    def model(last):
        if last == customer.request:
            return "find_order", {"item": customer.wanted.item.title()}
        return "cancel_order", {"order": json.loads(last)["order"]}

    seen, shown = converse(book, customer, model)
    assert (len(seen), shown) == (2, "Order cancelled.")
    assert customer.succeeded(book)


def test_endless_look_ups_are_stopped(book, customers):
    seen, _ = converse(book, customers[0], lambda _: ("find_order", {"item": "moon"}))
    assert seen == [customers[0].request, *["Error: item not found."] * 2]


def test_a_look_up_cannot_find_another_customers_item(book, customers):
    owner, other = customers[:2]
    arguments = json.dumps({"item": owner.wanted.item})
    assert run_tool(book, other.name, "find_order", arguments) == "Error: item not found."
