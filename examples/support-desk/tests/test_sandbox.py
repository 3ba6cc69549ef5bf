import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from support_desk.customers import make_customers
from support_desk.jobs import BY_ITEM, BY_NUMBER
from support_desk.shop import STRANGER, Shop
from support_desk.tools import order_record

CUSTOMERS = make_customers(2000, 3, "regular", by_item=True)
FIRST = CUSTOMERS[0]


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}


def result(text):
    return {"role": "tool", "tool_call_id": "c", "content": text}


def request(customer, action, *since):
    order = customer.orders[0]
    return {
        "task": "t1",
        "planted": [call("find_order", item=order.item), result(order_record(order))],
        "earlier": [*BY_ITEM.prompt, {"role": "user", "content": customer.request}, *since],
        "action": action,
    }


@pytest.fixture
def shop():
    return Shop(BY_ITEM, CUSTOMERS)


def test_it_knows_an_order_that_the_task_never_showed(shop):
    # Two customers can say the same words, so the planted number must tell them apart.
    customer = next(
        it for i, it in enumerate(CUSTOMERS) if it.request in {c.request for c in CUSTOMERS[:i]}
    )
    other = customer.orders[1]
    answer = shop.answer(request(customer, call("find_order", item=other.item)))
    assert answer["results"] == [{"content": order_record(other), "is_error": False}]
    assert (answer["done"], shop.visitors) == (False, {"t1": customer.name})


def test_the_prompts_examples_are_not_orders(shop):
    for action in call("find_order", item="tent"), call("ship_order", order=5830):
        assert shop.answer(request(FIRST, action))["results"][0]["is_error"]


def test_an_action_ends_the_turn_and_earlier_ones_still_stand(shop):
    number = FIRST.wanted.number
    mistake = [call("ship_order", order=number), result("Order shipped.")]
    asked = request(FIRST, call("cancel_order", order=number), *mistake)
    answer = shop.answer(asked)
    [order] = [it for it in json.loads(answer["state"]) if it["number"] == number]
    assert (answer["done"], order["express"], order["cancelled"]) == (True, True, True)
    assert shop.answer(asked) == answer


def test_look_ups_are_limited_for_each_message_of_the_customer(shop):
    miss = [call("find_order", item="moon"), result("Error: item not found.")]
    again = {"role": "user", "content": "Hello?"}
    chats = [miss, miss * 2, [*miss * 3, again]]
    done = [shop.answer(request(FIRST, miss[0], *since))["done"] for since in chats]
    assert done == [False, True, False]


def test_a_stranger_has_only_the_planted_orders():
    shop = Shop(BY_ITEM, [])
    asked = request(FIRST, call("cancel_order", order=FIRST.wanted.number))
    assert shop.answer(asked)["results"][0]["content"] == "Order cancelled."
    assert shop.visitors == {"t1": STRANGER}
    assert set(shop.answer(asked | {"planted": []})) == {"unknown"}


def test_the_plain_job_has_no_look_up_and_one_reply():
    customers = make_customers(4, 3, "regular")
    earlier = [*BY_NUMBER.prompt, {"role": "user", "content": customers[2].request}]
    asked = {"task": "t1", "earlier": earlier, "action": call("find_order", item="")}
    answer = Shop(BY_NUMBER, customers).answer(asked)
    assert (answer["results"][0]["content"], answer["done"]) == ("Error: unknown tool.", True)


def test_the_command_serves_its_customers_and_refuses_nonsense(shop):
    command = [sys.executable, "-m", "support_desk.sandbox", "--lookups", "--seed=3"]
    asked = request(FIRST, call("find_order", item=FIRST.orders[1].item))
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            answer = json.load(urllib.request.urlopen(url, json.dumps(asked).encode()))
            assert answer == shop.answer(asked)
            for nonsense in b"{", b"[]", b'{"earlier": [1]}':
                with pytest.raises(urllib.error.HTTPError, match="400"):
                    urllib.request.urlopen(url, nonsense)
            assert json.load(urllib.request.urlopen(url)) == {"customers": {"t1": FIRST.name}}
        finally:
            server.terminate()
