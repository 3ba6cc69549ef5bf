"""Puts customers through to the agent, many at a time."""

import asyncio
from collections.abc import AsyncIterator

from openai import AsyncOpenAI

from support_desk.agent import Chat
from support_desk.customers import Customer, Message
from support_desk.jobs import Job
from support_desk.orders import OrderBook


async def serve_customers(
    client: AsyncOpenAI,
    model: str,
    job: Job,
    book: OrderBook,
    customers: list[Customer],
    concurrency: int,
) -> AsyncIterator[Customer]:
    """Yield each customer as they leave."""
    lines = asyncio.Semaphore(concurrency)

    async def serve(customer: Customer) -> Customer:
        async with lines:
            chat = Chat(client, model, job, book, customer.name)
            message: Message | None = Message(customer.request)
            while message and not message.closes_chat:
                await chat.send(message.text)
                message = customer.react(book)
            if message:
                await chat.end(message.text)
            return customer

    chats = [asyncio.create_task(serve(customer)) for customer in customers]
    try:
        for finished in asyncio.as_completed(chats):
            yield await finished
    finally:
        for chat in chats:
            chat.cancel()
        await asyncio.gather(*chats, return_exceptions=True)
