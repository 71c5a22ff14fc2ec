"""A FastAPI app that prints each order or event as it has parsed it."""

import asyncio
import json
from datetime import datetime

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from fastapi import FastAPI, HTTPException, Request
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


@app.post("/events", status_code=204)
async def take_event(request: Request) -> None:
    event = from_http_event(HTTPMessage(dict(request.headers), await request.body()))
    data = event.get_data()
    seen = {
        "offset": int(request.headers["weir-offset"]),
        "weir_id": request.headers["weir-id"],
        "attributes": event.get_attributes(),
        "data": {"bytes": list(data)} if isinstance(data, bytes) else data,
    }
    print(json.dumps(seen, default=datetime.isoformat), flush=True)
