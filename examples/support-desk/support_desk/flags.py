"""The flags that pick a job and its customers, which both commands take."""

import argparse

from support_desk.customers import Customer, make_customers, make_pushy_customers
from support_desk.jobs import BY_ITEM, BY_NUMBER, WITH_MORE_TOOLS, Job
from support_desk.wordings import GOALS, MORE_GOALS, WORDING_SETS


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def count(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must be 0 or more")
    return int(text)


def parse_with_shop(
    parser: argparse.ArgumentParser,
) -> tuple[argparse.Namespace, Job, list[Customer]]:
    parser.add_argument("--customers", type=positive, default=100)
    parser.add_argument("--pushy", type=count, default=0, help="more, who want a forbidden refund")
    parser.add_argument(
        "--goals", nargs="+", choices=GOALS + MORE_GOALS, default=GOALS, help="dealt in turn"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--wordings", choices=WORDING_SETS, default="regular")
    jobs = parser.add_mutually_exclusive_group()
    jobs.add_argument("--lookups", action="store_true", help="customers name items, not numbers")
    jobs.add_argument("--more-tools", action="store_true", help="it can replace and hold orders")
    args = parser.parse_args()
    if set(args.goals) & set(MORE_GOALS) and not args.more_tools:
        parser.error("the agent has no tool to replace or hold an order; pass --more-tools")
    if args.lookups and args.pushy:
        parser.error("with --lookups the agent cannot deny a request; pass --pushy 0")
    customers = make_customers(args.customers, args.seed, args.wordings, args.lookups, args.goals)
    customers += make_pushy_customers(args.pushy, args.seed, args.wordings)
    job = BY_ITEM if args.lookups else WITH_MORE_TOOLS if args.more_tools else BY_NUMBER
    return args, job, customers
