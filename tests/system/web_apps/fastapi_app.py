"""A FastAPI app that prints each order as it has parsed it."""

import asyncio

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel


class Order(BaseModel):
    id: int
    kind: str
    name: str


failed: set[int] = set()
app = FastAPI()


@app.post("/orders", status_code=204)
async def take_order(order: Order) -> None:
    if order.kind == "flaky" and order.id not in failed:
        failed.add(order.id)
        raise HTTPException(500)
    if order.kind == "slow":
        await asyncio.sleep(2.5)
    print(order.model_dump_json(), flush=True)
