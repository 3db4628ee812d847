import json
import ssl

import pytest
import trustme

from monitor.errors import MonitorError, OutageError
from monitor.formats import Decoder
from monitor.settings.config import Config
from tests.formats.registry.support import AVRO, AVRO_FIELDS, EXPECTED, NAMES, avro_record, serving
from tests.formats.support import columns, decode


def test_a_failing_registry_stops_the_stream_instead_of_rejecting_it(registry):
    value, _ = registry.sample("avro")
    for status, is_outage in ((401, False), (404, True), (500, True)):
        registry.answers["/schemas/ids/1"] = status, {"error_code": status, "message": "No"}
        with pytest.raises(MonitorError, match=rf"Schema Registry failed \({status}\)") as raised:
            decode([value], **registry.settings(registry={"url": registry.url, "options": {"max.retries": 0}}))
        assert isinstance(raised.value, OutageError) == is_outage


def test_a_referenced_schema_is_fetched_with_the_same_care(registry):
    body = registry.sample("avro")[0][5:]
    version = registry.add({"schema": json.dumps(AVRO_FIELDS["party"])}, "party")["version"]
    schema = {"schema": json.dumps(avro_record("Fill", **AVRO_FIELDS | {"party": "Party"}))}
    value = (
        registry.opening(schema | {"references": [{"name": "Party", "subject": "party", "version": version}]}) + body
    )
    assert columns(decode([value] * 2, **registry.settings()), *NAMES) == [EXPECTED] * 2
    assert len(registry.asked) == 2
    registry.answers[path := f"/subjects/party/versions/{version}"] = 503, {"error_code": 50301, "message": "Away"}
    with pytest.raises(OutageError, match=r"Schema Registry failed \(503\)"):
        decode([value], **registry.settings())
    registry.answers[path] = 404, {"error_code": 40402, "message": "Version not found"}
    assert "unknown to the registry" in decode([value], **registry.settings()).rejected["why"][0]


def test_only_a_schema_that_was_unknown_is_asked_for_again(registry):
    value, _ = registry.sample("avro")
    decoder, answer = Decoder("fills", Config(input=registry.settings())), registry.answers.pop("/schemas/ids/1")
    assert len(decoder.decode([value] * 3000, str).rejected) == 3000
    registry.answers["/schemas/ids/1"] = answer
    assert [len(decoder.decode([value], str).events) for _ in range(3)] == [1] * 3
    assert len(registry.asked) == 2


def test_a_schema_that_cannot_be_used_stops_the_stream(registry):
    value, _ = registry.sample("protobuf")
    registry.serializes = False
    with pytest.raises(MonitorError, match=r"schema 2 cannot be used: .*format=serialized"):
        decode([value], **registry.settings())
    with pytest.raises(MonitorError, match=r"schema 3 cannot be used: .*Absent"):
        decode([registry.opening({"schema": json.dumps(avro_record("Fill", at="Absent"))})], **registry.settings())


def test_rules_that_are_not_run_do_not_go_unnoticed(registry, caplog):
    def ruled(phase, kind):
        rule = {"name": "secret", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": kind}
        return [registry.opening({"schema": json.dumps(AVRO), "ruleSet": {phase: [rule]}}) + body]

    body = registry.sample("avro")[0][5:]
    assert len(decode(ruled("domainRules", "ENCRYPT"), **registry.settings()).events) == 1
    assert "rule secret (ENCRYPT) is not run" in caplog.text
    with pytest.raises(MonitorError, match="encrypts or encodes whole messages"):
        decode(ruled("encodingRules", "ENCRYPT_PAYLOAD"), **registry.settings())


def test_tls_a_password_and_a_token(registry, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    value, _ = registry.sample("avro")
    token = {"credentials.source": "STATIC_TOKEN", "token": "hunter2", "logical.cluster": "a", "identity.pool.id": "b"}
    with serving(tls) as secure:
        secure.answers = registry.answers

        def read(**settings):
            return decode([value], **secure.settings(registry={"url": secure.url} | settings))

        assert len(read(ca_file=ca_file, user_info="a:b").events) == 1
        assert len(read(ca_file=ca_file, options={f"bearer.auth.{k}": v for k, v in token.items()}).events) == 1
        assert [login for _, login in secure.asked] == ["Basic YTpi", "Bearer hunter2"]
        with pytest.raises(OutageError, match="certificate"):
            read(options={"max.retries": 0})
        with pytest.raises(MonitorError, match="cannot load ca_file"):
            read(ca_file=str(tmp_path / "absent"))
        with pytest.raises(MonitorError, match=r"it has tokn\)") as raised:
            read(options={"tokn": "hunter2"})
        assert "hunter2" not in str(raised.value)
