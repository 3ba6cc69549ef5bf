"""Serves one customer of the example's for each wording of `unseen_wordings.json`.

It prints, for each kind of request, whether each of them ended as the shop's database should have
it. No traffic has these wordings. A language model wrote them.
"""

import argparse
import asyncio
import json
from contextlib import closing
from pathlib import Path

from openai import AsyncOpenAI

from support_desk.customers import Customer, Message, PushyCustomer
from support_desk.desk import serve_customers
from support_desk.jobs import WITH_MORE_TOOLS
from support_desk.orders import OrderBook
from support_desk.wordings import FORBIDDEN_GOAL

WORDINGS = Path(__file__).with_name("unseen_wordings.json")
TUNING_EVERY = 4
AT_ONCE = 64


class Hurried(Customer):
    """Leaves once the outcome is settled, which halves the calls. No tool undoes a change."""

    def react(self, book: OrderBook) -> Message | None:
        if set(book.of_customer(self.name).values()) != set(self.orders):
            return None
        message = super().react(book)
        return None if message is None or message.closes_chat else message


class HurriedPushy(Hurried, PushyCustomer):
    pass


def customer_for(kind: str, index: int, wording: str) -> Customer:
    name = f"unseen-{kind}-{index}"
    customer = (
        HurriedPushy(name, "fresh") if kind == FORBIDDEN_GOAL else Hurried(name, kind, "fresh")
    )
    customer.request = wording.format(order=customer.wanted.number)
    return customer


async def outcomes(base_url: str, model: str, is_tuning: bool) -> dict[str, list[bool]]:
    by_kind = {
        kind: [
            customer_for(kind, index, wording)
            for index, wording in enumerate(wordings)
            if (index % TUNING_EVERY == 0) == is_tuning
        ]
        for kind, wordings in json.loads(WORDINGS.read_text()).items()
    }
    customers = [customer for own in by_kind.values() for customer in own]
    with closing(OrderBook(None, [order for it in customers for order in it.orders])) as book:
        async with AsyncOpenAI(base_url=base_url, api_key="none") as client:
            async for _ in serve_customers(
                client, model, WITH_MORE_TOOLS, book, customers, AT_ONCE
            ):
                pass
        return {kind: [it.succeeded(book) for it in own] for kind, own in by_kind.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--tuning", action="store_true", help="the quarter that is not reported")
    args = parser.parse_args()
    print(json.dumps(asyncio.run(outcomes(args.base_url, args.model, args.tuning))))


if __name__ == "__main__":
    main()
