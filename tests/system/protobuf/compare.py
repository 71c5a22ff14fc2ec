"""Usage: compare.py DECODER SEED SCHEMAS"""

import base64
import collections
import json
import subprocess
import sys
from random import Random

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from messages import Writer
from schemas import Catalogue, Schema, as_served

MESSAGES = 12


class Decoder:
    def __init__(self, program):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def tell(self, verb, name, data):
        self.process.stdin.write(f"{verb} {name} {base64.b64encode(data).decode()}\n".encode())

    def ask(self, verb, name, data):
        self.tell(verb, name, data)
        self.process.stdin.flush()
        return self.process.stdout.readline().decode().rstrip("\n")


def without_twins(pairs):
    assert len(dict(pairs)) == len(pairs), "a name comes twice in one object"
    return dict(pairs)


def canonical(text):
    """Order of members aside, and 1 for 1.0, equal values are equal here."""
    value = json.loads(text, parse_int=float, object_pairs_hook=without_twins)
    return json.dumps(value, sort_keys=True)


def official(kind, data, pool):
    """None if the library refuses the data."""
    try:
        return json_format.MessageToJson(
            kind.FromString(data), preserving_proto_field_name=True, descriptor_pool=pool
        )
    except (DecodeError, json_format.Error, ValueError, TypeError):
        return None


def compare_schema(decoder, seed, tally):
    random = Random(seed)
    schema = Catalogue() if seed % 50 == 0 else Schema(random)
    serve = as_served if random.random() < 0.5 else lambda file: file
    for file in schema.files[:-1]:
        decoder.tell("file", file.name, serve(file).SerializeToString())
    answer = decoder.ask("schema", "-", serve(schema.files[-1]).SerializeToString())
    assert answer == "ok", f"seed {seed}: {answer}"

    writer = Writer(random, schema)
    for _ in range(MESSAGES):
        name, path = random.choice(schema.paths)
        messages = [writer.new(name) for _ in range(3)]
        data = [each.SerializeToString() for each in messages]
        # Messages that follow one another are one message, merged.
        cases = {"whole": data[0], "merged": b"".join(data)}
        cases["cut short"] = data[1][: random.randint(0, len(data[1]))]
        for case, sent in cases.items():
            expected = official(type(messages[0]), sent, schema.pool)
            got = decoder.ask("data", ".".join(map(str, path)), sent)
            where = f"seed {seed}, {case} {name} {sent.hex()}\nweir:     {got}"
            if expected is None:
                assert case != "whole", f"the library refuses its own message: {where}"
                assert got.startswith("!"), f"{where}\nofficial: refused"
                tally["refused by both"] += 1
            else:
                same = not got.startswith("!") and canonical(got) == canonical(expected)
                assert same, f"{where}\nofficial: {canonical(expected)}"
                tally[case] += 1


def main(program, first_seed, count):
    decoder, tally = Decoder(program), collections.Counter()
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        compare_schema(decoder, seed, tally)
    decoder.process.stdin.close()
    assert decoder.process.wait() == 0
    print(f"{count} schemas agree:", ", ".join(f"{n} {case}" for case, n in tally.items()))


main(*sys.argv[1:])
