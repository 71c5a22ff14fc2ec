"""What the Python SDK's Kafka binding writes, and plain records, read by two SDKs' HTTP bindings."""

from datetime import UTC, datetime
from urllib.parse import unquote

from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from rig import Weir, assert_equal, create_topic, produce

TIME = datetime(2026, 3, 1, 2, 10, 4, 250_000, UTC)
BYTES = bytes(range(256))
ATTRIBUTES = {
    "specversion": "1.0",
    "id": "é 1",
    "source": "/shop/caf%C3%A9",
    "type": "shop.order.paid",
    "time": TIME,
    "subject": 'Zoë\'s "100%" + 注文 🛒',
    "comment": " %41, with spaces around it ",
}
DATA = [
    ("application/json", {"name": "Zoë", "lines": [1, None]}),
    ("text/plain; charset=utf-8", "línea 1\r\nlínea 2"),
    ("application/octet-stream", BYTES),
    (None, None),
]


def sdk_cases():
    """Yields a record, and the attributes and data of its event."""
    for media_type, data in DATA:
        attributes = ATTRIBUTES | ({"datacontenttype": media_type} if media_type else {})
        binary = to_binary_event(CloudEvent(dict(attributes), data))
        structured = to_structured_event(CloudEvent(dict(attributes), data))
        yield {"value": binary.value, "headers": binary.headers}, attributes, data
        yield {"value": structured.value, "headers": structured.headers}, attributes, data
        if data is None:
            yield {"key": "gone", "value": None, "headers": binary.headers}, attributes, None
        else:
            # The binding lets a structured record repeat its attributes as headers.
            headers = binary.headers | structured.headers
            yield {"value": structured.value, "headers": headers}, attributes, data


def plain_cases():
    """Yields a record, and the media type and data of the event that wraps it."""
    yield {"key": "Zoë", "value": '{"name":"Zoë"}'}, "application/json", {"name": "Zoë"}
    yield {"key": b"\xff\r\n", "value": BYTES}, "application/octet-stream", BYTES
    yield {"value": "a,é", "headers": {"content-type": "text/csv"}}, "text/csv", "a,é"
    yield {"key": "gone", "value": None}, None, None
    yield {"value": "{}", "headers": {"ce_id": "half an event"}}, "application/json", {}


def as_printed(data):
    return {"bytes": list(data)} if isinstance(data, bytes) else data


def sdks_read_cloud_events(rig):
    events, plain = list(sdk_cases()), list(plain_cases())
    records = [record for record, _, _ in events + plain]
    create_topic(rig.topic, 1)
    produce(rig.topic, records)

    for name in "fastapi", "express":
        url = rig.start_plain_app(name) + "/events"
        weir = Weir(
            rig, name, rig.topic, url, WEIR_HANDLER_FORMAT="cloudevents", WEIR_RETRY_ATTEMPTS=1
        )
        weir.start()
        weir.wait_until_done()
        weir.stop()
        assert_equal(weir.letters(), [])
        printed = sorted(rig.printed_by(name), key=lambda seen: seen["offset"])
        assert_equal([seen["offset"] for seen in printed], list(range(len(records))))

        for seen, (record, attributes, data) in zip(printed, events):
            got = seen["attributes"]
            if name == "express" and b"cloudevents" not in record["headers"].get(
                "content-type", b""
            ):
                # The JavaScript SDK leaves the binding's percent-encoding to its caller.
                got = {key: unquote(value) for key, value in got.items()}
            assert_equal(got | {"time": datetime.fromisoformat(got["time"])}, attributes)
            assert_equal(seen["data"], as_printed(data))

        for seen, (_, media_type, data) in zip(printed[len(events) :], plain):
            got = seen["attributes"]
            assert_equal(
                [got.get(key) for key in ("id", "source", "type", "datacontenttype")],
                [seen["weir_id"], f"/{weir.group}/{rig.topic}", "weir.record", media_type],
            )
            assert_equal(seen["data"], as_printed(data))
