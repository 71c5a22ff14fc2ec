"""Random Protobuf schemas, and the form in which a registry serves them."""

import importlib
import importlib.util
import pkgutil
from pathlib import Path

import google.type
from google.protobuf import descriptor_pb2, descriptor_pool

Field = descriptor_pb2.FieldDescriptorProto
Features = descriptor_pb2.FeatureSet

SCALARS = [
    kind
    for kind in Field.Type.values()
    if kind not in (Field.TYPE_GROUP, Field.TYPE_MESSAGE, Field.TYPE_ENUM)
]
KEYS = [k for k in SCALARS if k not in (Field.TYPE_DOUBLE, Field.TYPE_FLOAT, Field.TYPE_BYTES)]
EXTENSIONS = range(5000, 6000)


def built_in_files():
    """What schemas import without a reference, from the packages of its makers."""
    names = ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"]
    modules = [f"google.protobuf.{name}_pb2" for name in names]
    modules += [f"google.type.{each.name}" for each in pkgutil.iter_modules(google.type.__path__)]
    files = [importlib.import_module(module).DESCRIPTOR for module in modules]
    # By its path, since the package around it needs an HTTP client.
    package = Path(importlib.util.find_spec("confluent_kafka").origin).parent
    path = package / "schema_registry/confluent/types/decimal_pb2.py"
    spec = importlib.util.spec_from_file_location("decimal_pb2", path)
    decimal = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(decimal)
    return [*files, decimal.DESCRIPTOR]


BUILT_IN = built_in_files()


class Schema:
    """Up to three files, each of which imports those before it. The last is the schema."""

    def __init__(self, random):
        self.random = random
        self.count = 0
        self.files, self.messages, self.enums, self.extendable = [], [], [], []
        self.imports = random.sample(BUILT_IN[:7], 3) + random.sample(BUILT_IN[7:], 2)
        for file in self.imports:
            self.messages += [each.full_name for each in file.message_types_by_name.values()]
            self.enums += [(each.full_name, False) for each in file.enum_types_by_name.values()]
        self.pool = descriptor_pool.DescriptorPool()
        for file in BUILT_IN:
            self.pool.AddSerializedFile(file.serialized_pb)
        for _ in range(random.randint(1, 3)):
            self.add_file()

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def add_file(self):
        self.file = file = descriptor_pb2.FileDescriptorProto(
            name=self.name("some/file") + ".proto",
            package=self.random.choice(["", "shop", "shop.v1", "other"]),
            syntax=self.random.choice(["proto2", "proto3", "proto3", "editions"]),
            dependency=[each.name for each in self.imports + self.files],
        )
        if file.syntax == "editions":
            file.edition = descriptor_pb2.EDITION_2023
            file.options.features.field_presence = self.random.choice(
                [Features.EXPLICIT, Features.IMPLICIT]
            )
        self.paths, bodies = [], []
        self.declare(file, file.message_type, file.package, (), bodies)
        for message, name in bodies:
            self.add_fields(message, name)
        if file.syntax == "proto2":
            for name in self.random.sample(self.extendable, min(3, len(self.extendable))):
                field = file.extension.add(name=self.name("more_"), extendee=f".{name}")
                field.number = EXTENSIONS[self.count % len(EXTENSIONS)]
                field.label = self.random.choice([Field.LABEL_OPTIONAL, Field.LABEL_REPEATED])
                self.choose_type(field)
        self.pool.AddSerializedFile(file.SerializeToString())
        self.files.append(file)

    def declare(self, scope, messages, prefix, path, bodies):
        """Types come before fields, so that they can refer to each other."""
        enum = scope.enum_type.add(name=self.name("Kind"))
        for number in [0, *self.random.sample([1, 2, 3, -1, 300, 2**31 - 1, -(2**31)], 3)]:
            enum.value.add(name=self.name("SYMBOL_"), number=number)
        if self.random.random() < 0.2:
            enum.options.allow_alias = True
            enum.value.add(name=self.name("ALIAS_"), number=enum.value[1].number)
        self.enums.append((f"{prefix}.{enum.name}".lstrip("."), self.file.syntax == "proto2"))
        for index in range(self.random.randint(0 if path else 1, 3 - len(path))):
            message = messages.add(name=self.name("Message"))
            name = f"{prefix}.{message.name}".lstrip(".")
            self.messages.append(name)
            self.paths.append((name, (*path, index)))
            bodies.append((message, name))
            if self.file.syntax == "proto2":
                message.extension_range.add(start=EXTENSIONS.start, end=EXTENSIONS.stop)
                self.extendable.append(name)
            self.declare(message, message.nested_type, name, (*path, index), bodies)

    def choose_type(self, field):
        roll = self.random.random()
        if roll < 0.35:
            field.type = Field.TYPE_MESSAGE
            field.type_name = "." + self.random.choice(self.messages)
        elif roll < 0.5:
            usable = [n for n, closed in self.enums if self.file.syntax == "proto2" or not closed]
            field.type = Field.TYPE_ENUM
            field.type_name = "." + self.random.choice(usable)
        else:
            field.type = self.random.choice(SCALARS)

    def add_fields(self, message, name):
        random, syntax = self.random, self.file.syntax
        numbers = random.sample([*range(1, 20), 2047, 2048, 2**29 - 1], random.randint(0, 12))
        members = 0
        for number in numbers:
            stem = random.choice(["snake_case_", "camelCase", "f"])
            field = message.field.add(name=self.name(stem), number=number)
            field.label = Field.LABEL_OPTIONAL
            self.choose_type(field)
            shape = random.choice(["one", "one", "optional", "list", "map", "oneof", "group"])
            if members == 0 and shape == "oneof":
                members = 3
                message.oneof_decl.add(name=self.name("choice"))
            if members > 0:
                members -= 1
                field.oneof_index = len(message.oneof_decl) - 1
            elif shape == "list":
                field.label = Field.LABEL_REPEATED
                packable = field.type not in (
                    Field.TYPE_STRING,
                    Field.TYPE_BYTES,
                    Field.TYPE_MESSAGE,
                )
                if packable and syntax != "editions":
                    field.options.packed = random.random() < 0.5
            elif shape == "map":
                self.make_map(message, name, field)
            elif shape == "optional" and syntax == "proto3":
                field.proto3_optional = True
            elif shape == "optional" and syntax == "editions" and field.type != Field.TYPE_MESSAGE:
                field.options.features.field_presence = random.choice(
                    [Features.EXPLICIT, Features.IMPLICIT]
                )
            elif shape == "group" and field.type == Field.TYPE_MESSAGE and syntax == "proto2":
                field.type = Field.TYPE_GROUP
            elif shape == "group" and field.type == Field.TYPE_MESSAGE and syntax == "editions":
                field.options.features.message_encoding = Features.DELIMITED
        for field in message.field:
            if field.proto3_optional:
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field.name}")

    def make_map(self, message, name, field):
        field.name = self.name("map")
        entry = message.nested_type.add(name=f"{field.name.title()}Entry")
        entry.options.map_entry = True
        entry.field.add(
            name="key", number=1, label=Field.LABEL_OPTIONAL, type=self.random.choice(KEYS)
        )
        self.choose_type(entry.field.add(name="value", number=2, label=Field.LABEL_OPTIONAL))
        field.label, field.type = Field.LABEL_REPEATED, Field.TYPE_MESSAGE
        field.type_name = f".{name}.{entry.name}"


class Catalogue:
    """One message, with a list of each type that needs no reference."""

    def __init__(self):
        file = descriptor_pb2.FileDescriptorProto(name="catalogue.proto", syntax="proto3")
        fields = file.message_type.add(name="Catalogue").field
        self.pool, self.messages = descriptor_pool.DescriptorPool(), []
        for each in BUILT_IN:
            self.pool.AddSerializedFile(each.serialized_pb)
            file.dependency.append(each.name)
            self.messages += [kind.full_name for kind in each.message_types_by_name.values()]
            for kind in [*each.message_types_by_name.values(), *each.enum_types_by_name.values()]:
                field = fields.add(label=Field.LABEL_REPEATED, type_name=f".{kind.full_name}")
                field.name, field.number = f"f{len(fields)}", len(fields)
        self.pool.AddSerializedFile(file.SerializeToString())
        self.files, self.paths = [file], [("Catalogue", (0,))]


def as_served(original):
    """Confluent's registry rebuilds a descriptor from text, and links nothing in it."""

    def loosen(message):
        for field in message.field:
            if field.type_name and field.type != Field.TYPE_GROUP:
                field.ClearField("type")
                field.type_name = field.type_name[1:]
                if field.type_name.endswith("Entry"):
                    field.type_name = f"{field.name}Entry"
        for nested in message.nested_type:
            nested.name = nested.name.replace("Map", "map")
            loosen(nested)

    file = descriptor_pb2.FileDescriptorProto.FromString(original.SerializeToString())
    file.name = "default"
    file.dependency.append("confluent/meta.proto")
    for message in file.message_type:
        loosen(message)
    return file
