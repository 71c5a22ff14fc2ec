"""Random Avro schemas with values for them, and the JSON that weir should make of a value."""

import base64
import datetime as dt
import decimal
import math
import struct
import uuid

CHARACTERS = 'abc XYZ09"\\/\n\t\0\x1b\x7féß€\u2028語😀'
FIRST, DAYS = dt.datetime.fromisoformat("0001-01-02"), 3_652_000


def integer(rng, bits):
    size = rng.randrange(bits)
    return rng.choice([rng.randint(-(2**size), 2**size - 1), -(2**size), 2**size - 1])


def real(rng, code):
    return rng.choice(
        [
            struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0],
            round(rng.uniform(-1000, 1000), 2),
            rng.uniform(-180, 180),
            rng.choice([0.0, -0.0, math.inf, -math.inf, math.nan, 1e22]),
        ]
    )


def text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(12)))


def moment(rng):
    return FIRST + dt.timedelta(rng.randrange(DAYS), rng.randrange(86400), rng.randrange(10**6))


PRIMITIVES = {
    "null": lambda rng: None,
    "boolean": lambda rng: rng.random() < 0.5,
    "int": lambda rng: integer(rng, 32),
    "long": lambda rng: integer(rng, 64),
    "float": lambda rng: real(rng, "f"),
    "double": lambda rng: real(rng, "d"),
    "bytes": lambda rng: rng.randbytes(rng.randrange(10)),
    "string": text,
}
LOGICAL = {
    "date": ("int", lambda rng: moment(rng).date()),
    "time-millis": ("int", lambda rng: moment(rng).time()),
    "time-micros": ("long", lambda rng: moment(rng).time()),
    "timestamp-millis": ("long", lambda rng: moment(rng).replace(tzinfo=dt.timezone.utc)),
    "timestamp-micros": ("long", lambda rng: moment(rng).replace(tzinfo=dt.timezone.utc)),
    "local-timestamp-millis": ("long", moment),
    "local-timestamp-micros": ("long", moment),
    "uuid": ("string", lambda rng: uuid.UUID(bytes=rng.randbytes(16))),
}


class Inventor:
    """Each method gives a schema, and a function that makes a value of it."""

    def __init__(self, rng):
        self.rng = rng
        self.count = 0
        self.finished = []

    def any(self, depth, space):
        kinds = [self.primitive] * 3 + [self.logical] * 2 + [self.decimal, self.enum, self.fixed]
        if depth > 0:
            kinds += [self.record, self.array, self.map, self.union, self.union, self.repeat]
        return self.rng.choice(kinds)(depth - 1, space)

    def named(self, kind, space):
        self.count += 1
        name, own = f"T{self.count}", self.rng.choice(["shop", "shop.v2", "bank"])
        if self.rng.random() < 0.5 and space:
            return {"type": kind, "name": name}, space, name
        ways = [{"name": name, "namespace": own}, {"name": f"{own}.{name}"}]
        return {"type": kind, **self.rng.choice(ways)}, own, name

    def primitive(self, depth, space):
        return self.rng.choice(list(PRIMITIVES.items()))

    def logical(self, depth, space):
        name, (base, make) = self.rng.choice(list(LOGICAL.items()))
        return {"type": base, "logicalType": name}, make

    def decimal(self, depth, space):
        precision = self.rng.randint(1, 60)
        scale = self.rng.randint(0, precision)
        schema = {"type": "bytes"}
        if self.rng.random() < 0.5:
            schema = self.named("fixed", space)[0] | {"size": precision // 2 + 1}

        def make(rng):
            most = 10 ** rng.randint(1, precision) - 1
            return decimal.Decimal(f"{rng.randint(-most, most)}E-{scale}")

        return schema | {"logicalType": "decimal", "precision": precision, "scale": scale}, make

    def enum(self, depth, space):
        schema, own, name = self.named("enum", space)
        symbols = [f"S{i}" for i in range(self.rng.choice([1, 3, 100]))]
        self.finished.append((own, name, lambda rng: rng.choice(symbols)))
        return schema | {"symbols": symbols}, self.finished[-1][2]

    def fixed(self, depth, space):
        schema, own, name = self.named("fixed", space)
        size = self.rng.randint(1, 20)
        self.finished.append((own, name, lambda rng: rng.randbytes(size)))
        return schema | {"size": size}, self.finished[-1][2]

    def repeat(self, depth, space):
        if not self.finished:
            return self.primitive(depth, space)
        own, name, make = self.rng.choice(self.finished)
        return name if own == space else f"{own}.{name}", make

    def record(self, depth, space):
        schema, own, name = self.named("record", space)
        fields = {f"f{i}": self.any(depth, own) for i in range(self.rng.randint(1, 8))}

        def make(rng):
            return {field: make_field(rng) for field, (_, make_field) in fields.items()}

        if self.rng.random() < 0.2:
            fields["next"] = ["null", name], lambda rng: make(rng) if rng.random() < 0.4 else None
        self.finished.append((own, name, make))
        return schema | {"fields": [{"name": n, "type": t} for n, (t, _) in fields.items()]}, make

    def array(self, depth, space):
        items, make = self.any(depth, space)
        schema = {"type": "array", "items": items}
        return schema, lambda rng: [make(rng) for _ in range(rng.randrange(4))]

    def map(self, depth, space):
        values, make = self.any(depth, space)
        schema = {"type": "map", "values": values}
        return schema, lambda rng: {text(rng): make(rng) for _ in range(rng.randrange(4))}

    def union(self, depth, space):
        """No value fits two of the branches."""
        rich = self.rng.choice([self.record, self.array, self.map, self.logical, self.decimal])
        branches = [("null", PRIMITIVES["null"]), rich(depth, space)]
        if rich in (self.record, self.map):
            branches += [(name, PRIMITIVES[name]) for name in ("string", "long")]
        self.rng.shuffle(branches)
        return [schema for schema, _ in branches], lambda rng: rng.choice(branches)[1](rng)


def agree(ours, theirs):
    """Whether parsed JSON from weir says what fastavro read."""
    if isinstance(theirs, dict):
        return list(ours) == list(theirs) and all(agree(ours[k], theirs[k]) for k in theirs)
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(theirs, float):
        if not math.isfinite(theirs):
            return ours == {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(theirs)]
        # fastavro widens a float to a double.
        return float(ours) == theirs or struct.unpack("f", struct.pack("f", ours))[0] == theirs
    if isinstance(theirs, (dt.datetime, dt.time)):
        forms = [theirs.isoformat(timespec="microseconds")]
        if theirs.microsecond % 1000 == 0:
            forms.append(theirs.isoformat(timespec="milliseconds"))
        return ours in [form.replace("+00:00", "Z") for form in forms]
    if isinstance(theirs, (dt.date, uuid.UUID)):
        return ours == str(theirs)
    if isinstance(theirs, decimal.Decimal):
        return ours == format(theirs, "f")
    if isinstance(theirs, bytes):
        return ours == base64.b64encode(theirs).decode()
    return type(ours) is type(theirs) and ours == theirs
