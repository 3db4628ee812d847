"""TLS, SASL and access rules, on a broker of their own."""

import subprocess
from functools import partial

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from monitor.errors import MonitorError
from monitor.kafka.clients import connect
from monitor.kafka.sample import sample_topic
from monitor.settings.config import load_config
from monitor.settings.kafka import KafkaSettings
from tests.kafka.broker import Broker
from tests.kafka.fixtures import require_java
from tests.kafka.rig import IMPATIENT, Rig, done, until
from tests.order_events.support import events_of
from tests.support import require

PASSWORD = "correct-horse-battery"
LOGIN = "org.apache.kafka.common.security.{} required {};"


def certify(folder, name):
    """A self-signed certificate for 127.0.0.1: NAME.pem, NAME.key, and NAME.both for the broker."""
    require("openssl", "install OpenSSL")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    names = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run(request.split() + names, cwd=folder, check=True, capture_output=True)
    (folder / f"{name}.both").write_text((folder / f"{name}.key").read_text() + (folder / f"{name}.pem").read_text())


@pytest.fixture(scope="module")
def secure_broker(tmp_path_factory):
    """Its plain listener may do anything. `admin` may too; `analyst` only what a rule allows."""
    require_java()
    folder = tmp_path_factory.mktemp("secure-kafka")
    for name in ("broker", "monitor"):
        certify(folder, name)
    users = f'user_admin="{PASSWORD}" user_analyst="{PASSWORD}"'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "monitor.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN.format("plain.PlainLoginModule", users),
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": LOGIN.format("scram.ScramLoginModule", ""),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": LOGIN.format("scram.ScramLoginModule", ""),
        "listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms": 3000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:rotated;User:CN=monitor",
    }
    with Broker(folder, listeners=("SSL", "SASL_SSL"), properties=properties) as broker, Rig(broker, folder) as rig:
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion("admin", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            rig.admin.alter_user_scram_credentials([user])["admin"].result()
        yield broker


@pytest.fixture
def rig(secure_broker, tmp_path, model_folder):
    with Rig(secure_broker, tmp_path, model_folder) as rig:
        yield rig


def login(broker, **changes):
    return {
        "bootstrap_servers": f"127.0.0.1:{broker.ports['SASL_SSL']}",
        "security_protocol": "SASL_SSL",
        "ca_file": broker.folder / "broker.pem",
        "username": "admin",
        **changes,
    }


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_run_over_tls_with_a_password_that_no_log_shows(rig, fills, client_name, mechanism):
    (rig.folder / "password").write_text(PASSWORD + "\n")
    secret = {"password": PASSWORD} if mechanism == "PLAIN" else {"password_file": rig.folder / "password"}
    rig.publish(fills[:3000])
    settings = login(rig.broker, client=client_name, sasl_mechanism=mechanism, **secret)
    worker = rig.run_to_end(environment={"MONITOR_SERVICE__LOG_LEVEL": "debug"}, **settings)
    assert len(rig.results().windows) > 0
    assert PASSWORD not in worker.log + worker.output


def test_scram_sha_256_and_client_certificates(secure_broker, client_name):
    folder = secure_broker.folder
    scram = login(secure_broker, sasl_mechanism="SCRAM-SHA-256", password=PASSWORD)
    mutual = {
        "bootstrap_servers": f"127.0.0.1:{secure_broker.ports['SSL']}",
        "security_protocol": "SSL",
        "ca_file": folder / "broker.pem",
        "certificate_file": folder / "monitor.pem",
        "key_file": folder / "monitor.key",
    }
    for settings in (scram, mutual):
        with connect(KafkaSettings(client=client_name, timeout="60s", **settings)) as client:
            assert client.partitions("absent") == 0


def test_the_default_reader_logs_in_as_the_writer_does_and_says_why_it_cannot(rig):
    name, scram = "CN=desk,O=bank", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    done(rig.admin.alter_user_scram_credentials([UserScramCredentialUpsertion(name, scram, PASSWORD.encode())]))
    (authority := rig.folder / "ca.pem").write_text((rig.broker.folder / "broker.pem").read_text())
    settings = login(rig.broker, username=name, password=PASSWORD, sasl_mechanism="SCRAM-SHA-256", ca_file=authority)
    with connect(KafkaSettings(timeout="30s", **settings)) as client:
        client.reader().close()
        authority.write_text((rig.broker.folder / "monitor.pem").read_text())
        client.settings = KafkaSettings(timeout="2s", **settings)
        with pytest.raises(MonitorError, match=r"cannot connect to Kafka.*certificate verify failed"):
            client.reader()


def test_a_wrong_password_or_an_untrusted_broker_is_refused(secure_broker, client_name):
    untrusted = {"password": PASSWORD, "ca_file": secure_broker.folder / "monitor.pem"}
    for changes, cause in (({"password": "wrong-secret"}, "Authentication"), (untrusted, "certificate verify failed")):
        settings = KafkaSettings(client=client_name, timeout="1s", **login(secure_broker, **changes))

        def refusal(settings=settings):
            with pytest.raises(MonitorError, match="cannot connect to Kafka") as raised:
                connect(settings)
            assert settings.password.get_secret_value() not in str(raised.value)
            return str(raised.value)

        until(lambda: cause.lower() in refusal().lower(), f"{cause} as the cause")  # noqa: B023


def allow_analyst(rig, kind, name, *operations, pattern=ResourcePatternType.LITERAL):
    rules = [AclBinding(kind, name, pattern, "User:analyst", "*", op, AclPermissionType.ALLOW) for op in operations]
    done(rig.admin.create_acls(rules))


def test_a_rotated_password_is_a_stall_until_its_file_has_the_new_one(rig, fills, client_name):
    def rotate(password):
        user = UserScramCredentialUpsertion(
            "rotated", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), password
        )
        done(rig.admin.alter_user_scram_credentials([user]))

    rotate(b"first-secret")
    (file := rig.folder / "password").write_text("first-secret")
    rig.publish(fills[:1000])
    settings = login(rig.broker, client=client_name, username="rotated", sasl_mechanism="SCRAM-SHA-512")
    quick = {"timeout": "3s", "transaction_timeout": "5s", "environment": IMPATIENT}
    worker = rig.worker(password_file=file, **settings, **quick)
    rig.await_consumed(worker)
    rotate(b"second-secret")
    worker.stalls("Authentication")
    rig.publish(fills[1000:2000])
    file.write_text("second-secret")
    rig.await_consumed(worker)
    assert "-secret" not in worker.becomes_healthy().log


@pytest.mark.parametrize("lacking", ["Read", "Write"])
def test_a_permission_that_the_state_topic_lacks_is_named_at_the_start(rig, fills, client_name, lacking):
    name, needed = rig.topic, {"Read": AclOperation.READ, "Write": AclOperation.WRITE}
    rig.publish(fills[:100], partitions=1)
    allow_analyst(rig, ResourceType.TOPIC, name, AclOperation.READ)
    for suffix in ("windows", "alerts", "notices", "rejected"):
        allow_analyst(rig, ResourceType.TOPIC, f"{name}.{suffix}", AclOperation.CREATE, AclOperation.WRITE)
    del needed[lacking]
    others = AclOperation.CREATE, AclOperation.DESCRIBE_CONFIGS, *needed.values()
    allow_analyst(rig, ResourceType.TOPIC, f"{name}.state", *others)
    worker = rig.worker(**login(rig.broker, client=client_name, username="analyst", password=PASSWORD))
    assert f"no {lacking} on topic {name}.state" in worker.error()


def test_the_permissions_that_the_error_lists_are_enough(rig, fills, client_name):
    allow = partial(allow_analyst, rig)
    name, settings = rig.topic, login(rig.broker, client=client_name, username="analyst", password=PASSWORD)
    rig.publish(fills[:3000])
    allow(ResourceType.TOPIC, name, AclOperation.READ)
    error = rig.worker(**settings).error()
    assert all(f"{name}.{suffix}" in error for suffix in ("windows", "alerts", "rejected", "state", "agents"))
    allow(ResourceType.TOPIC, f"{name}.", AclOperation.WRITE, AclOperation.CREATE, pattern=ResourcePatternType.PREFIXED)
    allow(ResourceType.TOPIC, f"{name}.state", AclOperation.READ, AclOperation.DESCRIBE_CONFIGS)
    allow(ResourceType.TOPIC, f"{name}.agents", AclOperation.READ)
    assert "The monitor needs" in rig.worker(**settings).error()
    allow(ResourceType.GROUP, name, AclOperation.READ)
    assert "The monitor needs" in rig.worker(**settings).error()
    allow(ResourceType.TRANSACTIONAL_ID, f"{name}.", AclOperation.WRITE, pattern=ResourcePatternType.PREFIXED)
    rig.run_to_end(**settings)
    as_analyst = load_config(None, {"kafka": settings | {"timeout": "60s"}})
    assert sum(batch.rows for batch in sample_topic(name, "fills", as_analyst)) == 3000
    assert len(rig.results().windows) > 0


def test_only_order_events_need_permissions_on_their_topics(rig, fills, client_name):
    allow = partial(allow_analyst, rig)
    name, settings = rig.topic, login(rig.broker, client=client_name, username="analyst", password=PASSWORD)
    rig.publish(fills[:100], partitions=1)
    allow(ResourceType.TOPIC, name, AclOperation.READ)
    allow(ResourceType.GROUP, name, AclOperation.READ)
    allow(ResourceType.TRANSACTIONAL_ID, f"{name}.", AclOperation.WRITE, pattern=ResourcePatternType.PREFIXED)
    for suffix in ("windows", "alerts", "notices", "rejected", "state"):
        allow(ResourceType.TOPIC, f"{name}.{suffix}", AclOperation.ALL)
    rig.run_to_end(**settings)
    rig.publish(events_of(*((n, "reject", None, None) for n in range(60))))
    assert f"nothing on topic {name}.message_windows" in rig.worker(**settings).error()
    for suffix in ("message_windows", "activity"):
        allow(ResourceType.TOPIC, f"{name}.{suffix}", AclOperation.CREATE, AclOperation.WRITE)
    rig.run_to_end(**settings)
    assert rig.results().message_windows["rejects"].to_list() == [50]
    assert rig.results().activity["rejects"][-1] == 60


def test_serve_says_what_it_may_not_see_and_the_documented_permissions_are_enough(rig, fills):
    allow, name = partial(allow_analyst, rig), rig.topic
    rig.publish(fills[:3000])
    rig.run_to_end()
    for suffix in ("windows", "alerts", "notices", "neurons", "rejected"):
        allow(ResourceType.TOPIC, f"{name}.{suffix}", AclOperation.READ)
    command = "serve", "--topic", name, "--port", 0
    settings = login(rig.broker, username="analyst", password=PASSWORD)
    limited = rig.command(*command, **settings).says("quiet agents are not counted")
    limited.says("Whether the workers run is unknown").becomes_healthy().stop()
    allow(ResourceType.TOPIC, f"{name}.state", AclOperation.READ)
    allow(ResourceType.TOPIC, name, AclOperation.DESCRIBE)
    allow(ResourceType.GROUP, name, AclOperation.DESCRIBE)
    assert "not counted" not in rig.command(*command, **settings).says("No worker named").becomes_healthy().log
