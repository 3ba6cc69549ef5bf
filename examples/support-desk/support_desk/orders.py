"""The shop's order database."""

import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

_SCHEMA = """
CREATE TABLE orders (
    customer TEXT NOT NULL,
    number INTEGER NOT NULL,
    item TEXT NOT NULL,
    cancelled INTEGER NOT NULL,
    refunded INTEGER NOT NULL,
    express INTEGER NOT NULL,
    invoiced INTEGER NOT NULL,
    final_sale INTEGER NOT NULL,
    replaced INTEGER NOT NULL,
    held INTEGER NOT NULL,
    PRIMARY KEY (customer, number)
)
"""


@dataclass(frozen=True)
class Order:
    customer: str
    number: int
    item: str = ""
    cancelled: bool = False
    refunded: bool = False
    express: bool = False
    invoiced: bool = False
    final_sale: bool = False
    replaced: bool = False
    held: bool = False


class OrderBook:
    def __init__(self, path: Path | None, orders: Iterable[Order]) -> None:
        """Make the database anew at `path`, or else in memory, holding `orders`."""
        if path:
            path.unlink(missing_ok=True)
        self._db = sqlite3.connect(path or ":memory:")
        self._db.execute(_SCHEMA)
        self.save(*orders)

    def save(self, *orders: Order) -> None:
        with self._db:
            self._db.executemany(
                "REPLACE INTO orders VALUES (?,?,?,?,?,?,?,?,?,?)", map(astuple, orders)
            )

    def of_customer(self, customer: str) -> dict[int, Order]:
        rows = self._db.execute("SELECT * FROM orders WHERE customer = ?", (customer,))
        return {
            number: Order(customer, number, item, *map(bool, flags))
            for _, number, item, *flags in rows
        }

    def close(self) -> None:
        self._db.close()
