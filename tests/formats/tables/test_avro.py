"""Against a stand-in for the Schema Registry, which answers the requests that reading makes."""

import io
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from monitor.errors import MonitorError, OutageError
from monitor.settings.config import load_config
from tests.formats.support import T, columns, decode, read, reasons, written

FIELDS = {
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "party": {"type": "record", "name": "Party", "fields": [{"name": "id", "type": "long"}]},
    "side": {"type": "enum", "name": "Side", "symbols": ["BUY", "SELL"]},
    "quantity": ["null", "double"],
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
}
SCHEMA = {"type": "record", "name": "Fill", "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()]}
RECORD = {"at": datetime(2025, 3, 14, 9, 30, tzinfo=UTC), "party": {"id": 2**62}, "side": "SELL", "quantity": 2.0}
RECORD["price"] = Decimal("10.25")
MAPPING = {"columns": {"time": "at", "agent": "party.id"}}
EXPECTED = (T, str(2**62), -1, 2, 10.25)
NAMES = ("time", "agent", "side", "quantity", "price")


def referring(version):
    """The same schema, with `Party` kept under a subject of its own."""
    fields = [field | {"type": "Party"} if field["name"] == "party" else field for field in SCHEMA["fields"]]
    references = [{"name": "Party", "subject": "party", "version": version}]
    return 200, {"schema": json.dumps(SCHEMA | {"fields": fields}), "references": references}


ANSWERS = {
    "5": referring(1),
    "6": referring(2),
    "7": referring(3),
    "/subjects/party/versions/1": (
        200,
        {"subject": "party", "version": 1, "id": 9, "schema": json.dumps(FIELDS["party"])},
    ),
    "/subjects/party/versions/2": (503, {"error_code": 50301, "message": "Unavailable"}),
    "/subjects/party/versions/3": (404, {"error_code": 40402, "message": "Version not found"}),
    "1": (200, {"schema": json.dumps(SCHEMA)}),
    "2": (200, {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"}),
    "3": (404, {"error_code": 40403, "message": "Schema not found"}),
    "4": (401, {"error_code": 401, "message": "Unauthorized"}),
}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = ANSWERS.get(self.path.split("?")[0].removeprefix("/schemas/ids/"), ANSWERS["3"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def settings():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"format": "avro", "fills": MAPPING, "registry": {"url": f"http://127.0.0.1:{server.server_port}"}}
        server.shutdown()


def framed(record, schema_id=1):
    fastavro.schemaless_writer(body := io.BytesIO(), SCHEMA, record)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()


def test_messages_take_the_mapping(settings):
    broken = [framed(RECORD)[:-3], framed(RECORD, 3), b'{"json": 1}', framed(RECORD | {"quantity": None})]
    batch = decode([framed(RECORD), *broken, None, framed(RECORD)], **settings)
    assert columns(batch, "message", *NAMES) == [(0, *EXPECTED), (6, *EXPECTED)]
    assert reasons(batch) == ["malformed"] * 3 + ["missing_field"]


def test_a_failing_registry_stops_the_stream_instead_of_rejecting_it(settings):
    with pytest.raises(MonitorError, match=r"Schema Registry failed \(401\)"):
        decode([framed(RECORD, 4)], **settings)
    with pytest.raises(MonitorError, match=r"input\.registry\.url"):
        decode([framed(RECORD)], format="avro")


def test_a_referenced_schema_is_fetched_with_the_same_care(settings, monkeypatch):
    with pytest.raises(OutageError, match=r"Schema Registry failed \(503\)"):
        decode([framed(RECORD, 6)], **settings)
    assert "unknown to the registry" in decode([framed(RECORD, 7)], **settings).rejected["why"][0]
    # A registry that fails just after its first answer must not be asked again while messages are decoded.
    asked, answer = [], StandIn.do_GET
    monkeypatch.setattr(StandIn, "do_GET", lambda self: (asked.append(self.path), answer(self)))
    assert columns(decode([framed(RECORD, 5)] * 2, **settings), *NAMES) == [EXPECTED] * 2
    assert len(asked) == 2


def test_protobuf_is_refused_by_name(settings):
    with pytest.raises(MonitorError, match="Protobuf"):
        decode([framed(RECORD, 2)], **settings)
    with pytest.raises(MonitorError, match="Protobuf"):
        load_config(flags={"input.format": "protobuf"})


def test_container_files(tmp_path):
    fastavro.writer(file := io.BytesIO(), SCHEMA, [RECORD] * 2, codec="deflate")
    assert columns(read(written(tmp_path / "a", file.getvalue()), fills=MAPPING), *NAMES) == [EXPECTED] * 2
    with pytest.raises(MonitorError, match="cannot be read as Avro"):
        read(written(tmp_path / "b", file.getvalue()[:-25]), fills=MAPPING)
