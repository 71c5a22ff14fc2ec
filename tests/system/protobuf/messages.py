"""Random messages of any type, with values at the edges."""

import math
import struct

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

INTEGERS = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}
LETTERS = 'ab"\\/\n\0\x1f\x7fé\u2028😀'
DEPTH = 4


class Writer:
    def __init__(self, random, schema):
        self.random, self.schema = random, schema

    def new(self, name, depth=0):
        kind = self.schema.pool.FindMessageTypeByName(name)
        message = message_factory.GetMessageClass(kind)()
        self.fill(message, depth)
        return message

    def scalar(self, field):
        random = self.random
        if field.cpp_type in INTEGERS:
            low, high = INTEGERS[field.cpp_type]
            return random.choice([0, 1, low, high, random.randint(low, high), max(low, -200)])
        if field.cpp_type in (Field.CPPTYPE_DOUBLE, Field.CPPTYPE_FLOAT):
            code = "d" if field.cpp_type == Field.CPPTYPE_DOUBLE else "f"
            (any_bits,) = struct.unpack(code, random.randbytes(struct.calcsize(code)))
            price = round(random.uniform(-1e4, 1e4), random.randint(0, 6))
            edge = random.choice([0.0, -0.0, math.nan, math.inf, -math.inf])
            return random.choice([any_bits, price, edge])
        if field.type == Field.TYPE_BOOL:
            return random.random() < 0.5
        if field.type == Field.TYPE_ENUM:
            numbers = [value.number for value in field.enum_type.values]
            is_open = not field.enum_type.is_closed and field.enum_type.name != "NullValue"
            return random.choice(numbers + [77] * is_open)
        size = random.choice([0, 1, 2, 3, 10, 200])
        if field.type == Field.TYPE_BYTES:
            return random.randbytes(size)
        return "".join(random.choices(LETTERS, k=size))

    def fill_well_known(self, message, depth):
        """False for a type in which every value is allowed."""
        random = self.random
        nanos = random.choice([0, 5_000_000, 5000, random.randrange(10**9)])
        match message.DESCRIPTOR.full_name.removeprefix("google.protobuf."):
            case "Timestamp":
                first, last = -62135596800, 253402300799
                message.seconds = random.choice([0, first, last, random.randint(first, last)])
                message.nanos = nanos
            case "Duration":
                sign = random.choice([1, -1])
                message.seconds = sign * random.choice([0, 3, 315576000000])
                message.nanos = sign * nanos
            case "FieldMask":
                message.paths.extend(random.sample(["a", "b_c.d_e", "f1"], random.randint(0, 3)))
            case "Any":
                # With nothing in it, a merge would put one type's name on another's bytes.
                if depth < DEPTH:
                    held = self.new(random.choice(self.schema.messages), depth + 1)
                    if held.ByteSize() > 0:
                        message.Pack(held)
            case "Value" if random.random() < 0.3:
                message.number_value = random.choice([0, 3, -1.5, 1e300])
            case "Value":
                self.fill_field(
                    message, message.DESCRIPTOR.fields[random.choice([0, 2, 3, 4, 5])], depth
                )
            case _:
                return False
        return True

    def fill_field(self, message, field, depth):
        if field.message_type and depth >= DEPTH:
            return
        held = message.Extensions[field] if field.is_extension else getattr(message, field.name)
        count = self.random.randint(0, 3)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            for _ in range(count):
                if value.message_type:
                    self.fill(held[self.scalar(key)], depth + 1)
                else:
                    held[self.scalar(key)] = self.scalar(value)
        elif field.is_repeated and field.message_type:
            for _ in range(count):
                self.fill(held.add(), depth + 1)
        elif field.is_repeated:
            held.extend(self.scalar(field) for _ in range(count))
        elif field.message_type:
            held.SetInParent()
            self.fill(held, depth + 1)
        elif field.is_extension:
            message.Extensions[field] = self.scalar(field)
        else:
            setattr(message, field.name, self.scalar(field))

    def fill(self, message, depth):
        if self.fill_well_known(message, depth):
            return
        kind = message.DESCRIPTOR
        extensions = sorted(self.schema.pool.FindAllExtensions(kind), key=lambda each: each.number)
        for field in [*kind.fields, *extensions]:
            if self.random.random() < 0.6:
                self.fill_field(message, field, depth)
