"""The real tools' answer to one reply, from nothing but the conversation that led to it."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

from support_desk.customers import Customer
from support_desk.jobs import Job
from support_desk.orders import Order, OrderBook

Json = dict[str, Any]
STRANGER = "stranger"


class Shop:
    def __init__(self, job: Job, customers: list[Customer]) -> None:
        self._job = job
        self._customers = customers
        self.visitors: dict[str, str] = {}
        """The customer behind each task that was answered."""

    def answer(self, request: Json) -> Json:
        chat = self._after_prompt(request["earlier"])
        orders = self._orders(chat, request.get("planted") or [])
        if not orders:
            return {"unknown": "no customer made this request, and no look-up shows an order"}
        customer = self.visitors[request["task"]] = orders[0].customer

        with closing(OrderBook(None, orders)) as book:
            for message in chat:
                self._run(book, customer, message)
            results = self._run(book, customer, request["action"])
            state = [asdict(order) for order in book.of_customer(customer).values()]
        called = [call["name"] for call in _calls(request["action"])]
        return {
            "results": [{"content": it, "is_error": it.startswith("Error:")} for it in results],
            "state": json.dumps(state),
            "done": not self._job.goes_on(called, _replies_to_last_message(chat) + 1),
        }

    def _run(self, book: OrderBook, customer: str, message: Json) -> list[str]:
        return [
            self._job.run(book, customer, it["name"], it["arguments"]) for it in _calls(message)
        ]

    def _after_prompt(self, messages: list[Json]) -> list[Json]:
        """The prompt's examples never happened."""
        last_example = self._job.prompt[-1].get("tool_call_id")
        ids = [message.get("tool_call_id") for message in messages]
        return messages[ids.index(last_example) + 1 :] if last_example in ids else messages

    def _orders(self, chat: list[Json], planted: list[Json]) -> list[Order]:
        """Those of the customer who opened this chat, or else just the ones that look-ups show."""
        opening = next((it["content"] for it in chat if it["role"] == "user"), None)
        shown = dict(_records(planted + chat))
        for customer in self._customers:
            owned = {order.number: order.item for order in customer.orders}
            if customer.request == opening and shown.items() <= owned.items():
                return customer.orders
        return [Order(STRANGER, number, item=item) for number, item in shown.items()]


def _calls(message: Json) -> list[Json]:
    return [call["function"] for call in message.get("tool_calls") or []]


def _records(messages: list[Json]) -> Iterator[tuple[int, str]]:
    for result in (message["content"] for message in messages if message["role"] == "tool"):
        try:
            record = json.loads(result)
            yield int(record["order"]), str(record["item"])
        except (ValueError, KeyError, TypeError):
            continue


def _replies_to_last_message(chat: list[Json]) -> int:
    replies = 0
    for message in chat:
        replies = 0 if message["role"] == "user" else replies + (message["role"] == "assistant")
    return replies
