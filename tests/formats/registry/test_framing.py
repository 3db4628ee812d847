import json
import random

import pytest

from monitor.errors import MonitorError
from tests.formats.registry.support import EXPECTED, NAMES, SAMPLES
from tests.formats.support import FILL, columns, decode, reasons


@pytest.mark.parametrize("name", ["avro", "protobuf", "table"])
def test_each_message_is_read_by_its_own_schema_and_stays_in_order(registry, name):
    values = [registry.sample(language, framing)[0] for framing in ("id", "guid") for language in SAMPLES]
    batch = decode(values * 400, **registry.settings(name))
    assert columns(batch, "message", *NAMES) == [(index, *EXPECTED) for index in range(2400)]
    assert len(registry.asked) == 10  # Protobuf's takes three requests: its language, its descriptor and its reference.


@pytest.mark.parametrize("language", SAMPLES)
def test_a_bad_message_is_set_aside_alone(registry, language):
    good, _ = registry.sample(language)
    broken = [good[:-3], b"\0\0\0\1\0" + good[5:], b"\0\xff\0\0\0", b"\1" + bytes(16), b'{"json": 1}', b"\0\0"]
    batch = decode([good, *broken, None, good], **registry.settings("avro"))
    assert columns(batch, "message", *NAMES) == [(0, *EXPECTED), (8, *EXPECTED)]
    assert reasons(batch) == ["malformed"] * 6
    assert batch.rejected["where"].to_list() == [f"message {index}" for index in range(1, 7)]
    assert batch.rejected["why"][1] == "schema 256, or one that it refers to, is unknown to the registry"
    assert batch.rejected["why"][4] == "not in Schema Registry framing"


@pytest.mark.parametrize("language", SAMPLES)
def test_damage_never_reaches_a_neighbour(registry, language):
    (good, _), rng, values = registry.sample(language), random.Random(0), []
    for _ in range(500):
        at = rng.randrange(5, len(good))
        noise = rng.choice([rng.randbytes(rng.randrange(3)), b"\xfe\xff\xff\xff\x7f", b"\n"])
        values += [good[:at] + noise + good[at + rng.randrange(3) :], good]
    batch = decode(values, **registry.settings())
    assert [row[1:] for row in columns(batch, "message", *NAMES) if row[0] % 2] == [EXPECTED] * 500
    assert batch.rows == 1000


def test_plain_json_is_read_beside_framed_messages(registry):
    framed, _ = registry.writer("json", {"title": "Fill"})(FILL)
    assert columns(decode([FILL, framed], registry={"url": registry.url}), "agent") == [("a",)] * 2
    assert "set input.registry.url" in decode([framed]).rejected["why"][0]
    with pytest.raises(MonitorError, match=r"set input\.registry\.url"):
        decode([framed], format="protobuf")


def test_json_that_breaks_its_schema_in_a_field_that_is_not_mapped_is_read(registry):
    schema = {"schemaType": "JSON", "schema": json.dumps({"properties": {"note": {"type": "integer"}}})}
    value = registry.opening(schema) + json.dumps(SAMPLES["json"][1] | {"note": "text"}).encode()
    batch = decode([value, value.replace(b"SELL", b"S\xffLL")], **registry.settings())
    assert (columns(batch, *NAMES), reasons(batch)) == ([EXPECTED], ["encoding"])
