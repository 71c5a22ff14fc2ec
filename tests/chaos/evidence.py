"""Gathers what a run left behind: the handlers' ledger, the topics, the commits and the table."""

from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from servers import QUIET


@dataclass
class Call:
    place: tuple  # (partition, offset)
    attempt: int
    lane: tuple  # (weir's process id, "main" or "retry")
    started_us: int
    last_seen_us: int
    ending: str  # "start" or "alive" if it never returned


def read_calls(path):
    """In the order of their starts. A line that a kill cut short has no final dot."""
    calls = {}
    for line in path.read_text().splitlines():
        if line.endswith(" ."):
            step, now, started, weir, lane, partition, offset, attempt, _ = line.split()
            place = int(partition), int(offset)
            calls[place, started, weir] = Call(
                place, int(attempt), (int(weir), lane), int(started), int(now), step
            )
    return sorted(calls.values(), key=lambda call: call.started_us)


def read_app_steps(path):
    """The ledger of tests/chaos/app.py, as (step, place)."""
    lines = (line.split() for line in path.read_text().splitlines() if line.endswith(" ."))
    return [(step, (int(partition), int(offset))) for step, partition, offset, _ in lines]


def open_consumer(kafka, group):
    settings = {"enable.auto.commit": False, "enable.partition.eof": True}
    return Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": group, **settings, **QUIET})


def read_topic(kafka, topic):
    """What a read_committed consumer sees."""
    unread = {partition.id for partition in kafka.partitions(topic)}
    consumer = open_consumer(kafka, "checker")
    consumer.assign([TopicPartition(topic, id, OFFSET_BEGINNING) for id in unread])
    messages = []
    while unread:
        message = consumer.poll(120)
        assert message is not None, f"cannot read {topic}"
        if message.error() is None:
            messages.append(message)
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
    consumer.close()
    return messages


def lag_of(kafka, group, topic):
    places = [TopicPartition(topic, partition.id) for partition in kafka.partitions(topic)]
    consumer = open_consumer(kafka, group)

    def read():
        return sum(
            consumer.get_watermark_offsets(place, timeout=5)[1] - max(place.offset, 0)
            for place in consumer.committed(places, timeout=5)
        )

    lag = kafka.insist(read)
    consumer.close()
    return lag
