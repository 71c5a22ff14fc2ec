"""Takes batches of orders from weir, and ships each one exactly once."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse
from psycopg import Connection
from psycopg_pool import ConnectionPool, PoolTimeout
from pydantic import BaseModel, Field, ValidationError


class Order(BaseModel, strict=True):
    sku: str = Field(min_length=1)
    quantity: int = Field(gt=0)


class Record(BaseModel):
    id: str
    value: Any = None  # not Order, or one bad record would fail the whole request


class Batch(BaseModel):
    records: list[Record]


pool = ConnectionPool(
    os.environ["DATABASE_URL"],
    max_size=10,  # [main] workers + [retry] workers
    timeout=5,  # well within weir's deadline
    check=ConnectionPool.check_connection,
    open=False,
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with pool:
        yield


app = FastAPI(lifespan=lifespan)


def take_order(db: Connection, record: Record) -> dict[str, Any]:
    try:
        order = Order.model_validate(record.value)
    except ValidationError:
        # Before first_time, so that the dead letter can be replayed.
        return {"verdict": "reject", "error": "an order needs a sku and a positive quantity"}

    if db.execute("SELECT weir.first_time(%s)", [record.id]).fetchone() == (True,):
        db.execute(
            "INSERT INTO shipments (sku, quantity) VALUES (%s, %s)", [order.sku, order.quantity]
        )

    # A repeat emits the same again, because the first reply may never have reached weir.
    invoice = {"id": record.id, "sku": order.sku, "quantity": order.quantity}
    return {"emit": [{"topic": "invoices", "key": order.sku, "value": invoice}]}


# An exception rolls the batch back and answers 500. weir then sends its records one by one.
@app.post("/orders")
def take_orders(batch: Batch) -> dict[str, Any]:
    with pool.connection() as db:  # one transaction, which commits before the reply
        results = [{"index": i} | take_order(db, record) for i, record in enumerate(batch.records)]
    return {"results": results}


# On a 503 weir waits, and spends no attempt.
@app.exception_handler(PoolTimeout)
def database_is_down(request: Request, error: PoolTimeout) -> PlainTextResponse:
    return PlainTextResponse("no database connection", 503)
