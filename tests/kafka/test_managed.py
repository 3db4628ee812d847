"""Tokens, MSK's IAM and topic policies, on a real broker that tools/kafka/Managed.java makes strict."""

import base64
import json
import os
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from monitor.errors import MonitorError, OutageError
from monitor.kafka.clients import connect, login
from monitor.kafka.topics import STATE_OPTIONS, ensure_topic
from monitor.settings.kafka import KafkaSettings
from tests.kafka.broker import POM, Broker
from tests.kafka.fixtures import require_java
from tests.kafka.rig import Rig, until

SECRET = "correct-horse-battery"
LISTENER = "listener.name.sasl_plaintext."
MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


def jwt(subject="monitor", seconds=600):
    parts = {"alg": "none"}, {"sub": subject, "exp": time.time() + seconds}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class Issuer(BaseHTTPRequestHandler):
    """An OAuth 2.0 token endpoint, for any user whose password is SECRET."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        user, password = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
        if self.server.down:
            status, answer = 503, {}
        elif (password, form) != (SECRET, {"grant_type": ["client_credentials"], "scope": ["kafka"]}):
            status, answer = 401, {"error": "invalid_client", "error_description": f"{password} is wrong"}
        else:
            self.server.issued.append(token := jwt(user, self.server.seconds))
            status, answer = 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.server.seconds}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Issuer) as server:
        server.issued, server.seconds, server.down = [], 600, False
        server.url = f"http://127.0.0.1:{server.server_port}/token"
        server.login = {"oauth_url": server.url, "oauth_scope": "kafka", "username": "monitor", "password": SECRET}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def strict_broker(tmp_path_factory):
    require_java()
    properties = {
        "create.topic.policy.class.name": "Managed$Policy",
        f"{LISTENER}sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{LISTENER}oauthbearer.sasl.jaas.config": f'{MODULE} required unsecuredLoginStringClaim_sub="broker";',
        f"{LISTENER}oauthbearer.sasl.server.callback.handler.class": "Managed$Tokens",
        f"{LISTENER}oauthbearer.connections.max.reauth.ms": 600_000,  # So a connection ends with its token.
    }
    broker = Broker(tmp_path_factory.mktemp("managed-kafka"), listeners=["SASL_PLAINTEXT"], properties=properties)
    broker.compile(POM.with_name("Managed.java"))
    with broker:
        yield broker


@pytest.fixture
def rig(strict_broker, tmp_path):
    with Rig(strict_broker, tmp_path) as rig:
        rig.login = {
            "bootstrap_servers": f"127.0.0.1:{strict_broker.ports['SASL_PLAINTEXT']}",
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "OAUTHBEARER",
        }
        yield rig


@pytest.fixture
def connected(rig, client_name):
    return lambda **more: connect(KafkaSettings(**rig.login | {"client": client_name, "timeout": "30s"} | more))


@pytest.fixture
def aws(monkeypatch):
    """Invented keys, and nowhere else for the signer to look: no file, no container's or instance's metadata."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull)
    keys = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": SECRET}
    for name, value in (files | keys | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


def refusal(connected, cause, **settings):
    """On a busy machine the first answer may come after so short a timeout."""

    def attempt():
        with pytest.raises(OutageError) as raised:
            connected(timeout="1s", **settings)
        return cause in str(raised.value).lower() and str(raised.value)

    return until(attempt, cause)


def test_a_run_with_tokens_that_no_log_shows(rig, issuer, fills, model_folder, client_name):
    """Its topics also pass MSK Serverless's rules."""
    rig.publish(fills[:3000], partitions=2)
    pool = {"username": "pooled", "oauth_extensions": json.dumps({"identityPoolId": "pool-1"})}
    debug = {"options": '{"debug": "security,conf"}'} if client_name == "confluent-kafka" else {}
    settings = rig.login | issuer.login | pool | debug | {"environment": {"MONITOR_SERVICE__LOG_LEVEL": "debug"}}
    worker = rig.run_to_end(model=model_folder, client=client_name, **settings)
    assert len(rig.results().windows) > 0
    assert ("OAUTHBEARER" in worker.log) == bool(debug)
    [token] = issuer.issued
    assert not any(secret in worker.log + worker.output for secret in (token, SECRET))


def test_both_libraries_share_a_token(rig, issuer):
    with connect(KafkaSettings(**rig.login | issuer.login, timeout="30s")) as client:
        client.reader().close()
    assert len(issuer.issued) == 1


def test_idle_connections_outlive_their_tokens_and_an_outage_of_the_issuer(rig, connected, issuer, monkeypatch, caplog):
    monkeypatch.setattr(login, "ASK_AGAIN_SECONDS", 0.2)
    issuer.seconds = 2
    [tp] = rig.create(partitions=1)
    with connected(**issuer.login) as client, closing(client.writer()) as writer, closing(client.reader()) as reader:
        reader.add({tp: 0})
        until(lambda: len(issuer.issued) >= 2, "a renewal")
        issuer.down = True
        until(lambda: "gave no token (503)" in caplog.text, "a failed renewal")
        issuer.seconds, issuer.down = 600, False
        writer.send(rig.topic, [None], [b"late"])
        writer.flush()
        assert until(lambda: reader.poll(1, 0.1), "the message")[0].values.to_pylist() == [b"late"]


def test_a_token_from_a_file_and_one_that_has_expired(rig, connected):
    (file := rig.folder / "token").write_text(jwt() + "\n")
    with connected(password_file=file) as client:
        assert client.partitions("absent") == 0
    file.write_text(expired := jwt(seconds=-1))
    assert expired not in refusal(connected, "invalid_token", password_file=file)


def test_an_issuers_refusal_is_named_without_the_secret(connected, issuer):
    assert "wrong-secret" not in refusal(connected, "invalid_client", **issuer.login | {"password": "wrong-secret"})
    with pytest.raises(MonitorError, match=r"needs kafka\.oauth_url, or a token"):
        connected()


def test_librdkafka_may_log_in_by_its_own_options(rig, issuer):
    options = {"method": "oidc", "token.endpoint.url": issuer.url, "scope": "kafka"}
    options |= {"client.id": "monitor", "client.secret": SECRET}
    options = {f"sasl.oauthbearer.{name}": value for name, value in options.items()}
    with connect(KafkaSettings(**rig.login, options=options, timeout="30s")) as client:
        assert client.partitions("absent") == 0


def test_msk_gets_an_address_from_amazons_signer(connected, aws):
    with connected(sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1") as client:
        assert client.partitions("absent") == 0
    refusal(connected, "invalid_token", sasl_mechanism="AWS_MSK_IAM", aws_region="us-east-2")


def test_msk_says_what_it_lacks(aws, monkeypatch):
    def token(servers):
        """Only made: nothing connects to these names."""
        settings = KafkaSettings(bootstrap_servers=servers, security_protocol="SASL_SSL", sasl_mechanism="AWS_MSK_IAM")
        return login.Login(settings).tokens.current()

    serverless = "boot-abc.c1.kafka-serverless.ap-south-1.amazonaws.com:9098"
    signed = token(serverless)
    assert b"kafka.ap-south-1.amazonaws.com" in base64.urlsafe_b64decode(signed.value + "==")
    assert signed.expires == pytest.approx(time.time() + 900, abs=60)
    with pytest.raises(MonitorError, match=r"needs kafka\.aws_region"):
        token("127.0.0.1:9098")
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(MonitorError, match="`msk` extra"):
        token(serverless)


def test_a_refused_topic_stops_a_command_with_what_was_asked(rig, connected):
    refused = rf"create topic {rig.topic} with partitions=1, .*retention.ms=34560000000: .*retention.ms is not allowed"
    with connected(password=jwt(), retention="400d") as client, pytest.raises(MonitorError, match=refused) as raised:
        ensure_topic(client, rig.topic, 1)
    assert not isinstance(raised.value, OutageError)


def test_the_state_topic_does_without_short_segments_where_they_are_refused(rig, connected):
    with connected(password=jwt()) as client:
        ensure_topic(client, rig.topic, 1, STATE_OPTIONS)
        options = [client.topic_option(rig.topic, name) for name in ("cleanup.policy", "segment.ms")]
    assert options == ["compact", str(7 * 24 * 3600 * 1000)]
