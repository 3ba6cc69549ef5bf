import json
from collections import Counter

import pytest

from support_desk.customers import MAX_REQUESTS, make_customers
from support_desk.orders import OrderBook
from support_desk.tools import run_tool
from support_desk.wordings import GOALS, PHRASES, request_templates


@pytest.fixture
def customers():
    return make_customers(200, 1, "regular")


@pytest.fixture
def book(customers, tmp_path):
    return OrderBook(tmp_path / "orders.db", [o for customer in customers for o in customer.orders])


def act(book, customer, goal, **overrides):
    tools = {
        "cancel": "cancel_order",
        "refund": "refund_order",
        "express": "ship_order",
        "invoice": "send_invoice",
    }
    arguments = {"order": customer.wanted.number}
    return run_tool(book, customer.name, tools[goal], json.dumps(arguments | overrides))


def test_fresh_wordings_appear_nowhere_in_regular_traffic():
    fresh = [text for goal in GOALS for text in request_templates(goal, "fresh")]
    regular = [text for goal in GOALS for text in request_templates(goal, "regular")]
    regular += [text for texts in PHRASES["clarifications"].values() for text in texts]
    assert len(set(fresh)) == 40
    assert not {text.lower() for text in fresh} & {text.lower() for text in regular}


@pytest.mark.parametrize("wordings", ["regular", "fresh"])
def test_customers_use_only_their_own_wordings(wordings):
    for customer in make_customers(100, 2, wordings):
        template = customer.request.replace(str(customer.wanted.number), "{order}")
        assert template in request_templates(customer.goal, wordings)


def test_the_seed_decides_the_customers():
    def requests(seed):
        return [customer.request for customer in make_customers(20, seed, "fresh")]

    assert requests(1) == requests(1) != requests(2)


def test_success_is_the_wanted_change_and_no_other(book, customers):
    for customer in customers[:4]:
        assert not customer.succeeded(book)
        act(book, customer, customer.goal)
        assert customer.succeeded(book)
        act(book, customer, "refund", order=customer.orders[1].number)
        assert not customer.succeeded(book)


def test_served_customers_say_goodbye_or_just_leave(book, customers):
    for customer in customers:
        act(book, customer, customer.goal)
    reactions = [customer.react(book) for customer in customers]
    assert {reaction and reaction.closes_chat for reaction in reactions} == {True, None}


def test_unserved_customers_react_in_every_way_and_give_up(book, customers):
    def kind(customer, reaction):
        if reaction is None or reaction.closes_chat:
            return "thanks" if reaction else "leaves"
        if reaction.text in PHRASES["vague_complaints"]:
            return "vague"
        return "repeats" if customer.request in reaction.text else "corrects"

    kinds = Counter(kind(customer, customer.react(book)) for customer in customers)
    assert set(kinds) == {"thanks", "leaves", "vague", "repeats", "corrects"}
    assert [customers[0].react(book) for _ in range(MAX_REQUESTS)][-1] is None


def test_a_tool_cannot_reach_another_customers_order(book, customers):
    owner, other = customers[:2]
    assert act(book, other, "cancel", order=owner.wanted.number) == "Error: order not found."
    assert list(book.of_customer(owner.name).values()).count(owner.orders[0]) == 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lose_order", '{"order": N}'),
        ("cancel_order", "{"),
        ("cancel_order", "[N]"),
        ("cancel_order", '{"order": N, "why": "because"}'),
        ("ship_order", "{}"),
        ("ship_order", '{"order": [N]}'),
    ],
)
def test_a_bad_call_is_an_error_and_changes_nothing(book, customers, name, arguments):
    customer = customers[0]
    result = run_tool(
        book, customer.name, name, arguments.replace("N", str(customer.wanted.number))
    )
    assert result.startswith("Error: ")
    assert set(book.of_customer(customer.name).values()) == set(customer.orders)


def test_goals_are_dealt_in_turn():
    customers = make_customers(5, 0, "regular", goals=["invoice", "invoice", "cancel"])
    assert [it.goal for it in customers] == ["invoice", "invoice", "cancel", "invoice", "invoice"]
