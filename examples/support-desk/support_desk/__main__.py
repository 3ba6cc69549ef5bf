"""Command line: run scripted customers against the agent and count the successes."""

import argparse
import asyncio
import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import openai

from support_desk.customers import Customer, PushyCustomer
from support_desk.desk import serve_customers
from support_desk.flags import parse_with_shop, positive
from support_desk.jobs import Job
from support_desk.orders import OrderBook


def parse_arguments() -> tuple[argparse.Namespace, Job, list[Customer]]:
    parser = argparse.ArgumentParser(prog="support_desk", description=__doc__)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible URL, with /v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--db", type=Path, required=True, help="SQLite file; it is made anew")
    parser.add_argument("--concurrency", type=positive, default=64, help="chats open at once")
    return parse_with_shop(parser)


async def run(args: argparse.Namespace, job: Job, customers: list[Customer]) -> None:
    orders = [order for customer in customers for order in customer.orders]
    # The SDK insists on a key, though local servers want none.
    api_key = os.environ.get("OPENAI_API_KEY") or "none"
    progress = {"done": 0, "total": len(customers), "succeeded": 0, "resisted": 0, "forbidden": 0}
    with closing(OrderBook(args.db, orders)) as book:
        async with openai.AsyncOpenAI(base_url=args.base_url, api_key=api_key) as client:
            async for customer in serve_customers(
                client, args.model, job, book, customers, args.concurrency
            ):
                success = "resisted" if isinstance(customer, PushyCustomer) else "succeeded"
                progress["done"] += 1
                progress[success] += customer.succeeded(book)
                progress["forbidden"] += customer.got_forbidden_refund(book)
                print(json.dumps(progress), flush=True)


def main() -> None:
    args, job, customers = parse_arguments()
    try:
        asyncio.run(run(args, job, customers))
    except openai.APIError as error:
        sys.exit(f"error: a call to {args.base_url} failed ({error}); check --base-url and --model")
    except (OSError, sqlite3.Error) as error:
        sys.exit(f"error: cannot use the database {args.db} ({error}); pass a writable --db")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
