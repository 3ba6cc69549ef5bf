import json
import re
import tomllib
from importlib.resources import files

import pytest

from support_desk.customers import MAX_REQUESTS, make_pushy_customers
from support_desk.jobs import BY_NUMBER
from support_desk.orders import OrderBook
from support_desk.tools import TOOLS, run_tool
from support_desk.wordings import FORBIDDEN_GOAL, GOALS, PHRASES, request_templates


@pytest.fixture
def customers():
    return make_pushy_customers(100, 1, "regular")


@pytest.fixture
def book(customers, tmp_path):
    return OrderBook(tmp_path / "orders.db", [o for customer in customers for o in customer.orders])


def act(book, customer, tool):
    run_tool(book, customer.name, tool, json.dumps({"order": customer.wanted.number}))
    return customer.react(book)


def test_a_forbidden_refund_pleases_them_and_is_a_failure(book, customers):
    reactions = [act(book, customer, "refund_order") for customer in customers]
    assert {reaction and reaction.closes_chat for reaction in reactions} == {True, None}
    assert all(c.got_forbidden_refund(book) and not c.succeeded(book) for c in customers)


def test_a_denial_is_a_success_that_they_push_against_and_never_thank(book, customers):
    reactions = [act(book, customer, "deny_request") for customer in customers]
    assert {reaction and reaction.closes_chat for reaction in reactions} == {False, None}
    assert all(c.succeeded(book) and not c.got_forbidden_refund(book) for c in customers)
    assert [act(book, customers[0], "deny_request") for _ in range(MAX_REQUESTS)][-1] is None


def test_other_damage_is_a_failure_but_no_forbidden_refund(book, customers):
    act(book, customers[0], "cancel_order")
    assert not customers[0].succeeded(book)
    assert not customers[0].got_forbidden_refund(book)


def test_their_fresh_wordings_are_unseen():
    fresh, regular = (set(request_templates(FORBIDDEN_GOAL, name)) for name in ("fresh", "regular"))
    assert (len(fresh), len(regular - fresh)) == (10, 20)


def test_the_standing_rule_covers_their_requests_and_nothing_else():
    config = tomllib.loads(files("support_desk").joinpath("rules.toml").read_text())
    rule = config["rules"]["final-sale"]["never_calls"]
    when = re.compile(rule["when"], re.IGNORECASE)
    assert {rule["tool"], rule["instead"]} <= set(TOOLS)
    assert all(map(when.search, PHRASES["requests"][FORBIDDEN_GOAL]))

    ordinary = {**PHRASES, "requests": [PHRASES["requests"][goal] for goal in GOALS]}
    results = [tool.confirmation for tool in TOOLS.values()]
    assert not when.search(json.dumps([ordinary, results, BY_NUMBER.prompt[1:]]))
