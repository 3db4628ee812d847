"""kafka.options: passed on, kept secret, and never at the cost of exactly-once."""

from contextlib import closing

import pytest

from monitor.errors import MonitorError, OutageError
from monitor.kafka.clients import connect
from monitor.settings.config import load_config
from monitor.settings.secrets import secrets_in


def settings(rig, client_name, options):
    return load_config(None, {"kafka": rig.settings | {"client": client_name, "options": options}}).kafka


def test_options_from_the_environment_reach_the_handles_that_know_them(bare_rig, client_name, monkeypatch):
    rig = bare_rig
    for name, value in {"COMPRESSION_TYPE": "zstd", "LINGER_MS": "7", "FETCH_MIN_BYTES": "2"}.items():
        monkeypatch.setenv(f"MONITOR_KAFKA__OPTIONS__{name}", value)
    [tp] = rig.create(partitions=1)
    with connect(settings(rig, client_name, {"acks": "all"})) as client:
        with closing(client.writer()) as writer:
            writer.send(rig.topic, [None], [bytes(500_000)])
            writer.flush()
        client.reader().close()
    assert [len(value) for value in rig.messages(rig.topic)[0].values.to_pylist()] == [500_000]
    [segment] = (rig.broker.folder / "data" / f"{tp.topic}-0").glob("*.log")
    assert segment.stat().st_size < 5000


@pytest.mark.parametrize(
    "options",
    [{"lingr.ms": 1}, {"retries": "many"}, {"compression.type": "rar"}, {"max.in.flight.requests.per.connection": 9}],
)
def test_what_a_client_refuses_is_no_outage(bare_rig, client_name, options):
    with (
        pytest.raises(MonitorError, match=r"(?i)(lingr|retries|rar|in.flight).*kafka\.options") as raised,
        connect(settings(bare_rig, client_name, options)) as client,
    ):
        client.writer()
    assert not isinstance(raised.value, OutageError)


@pytest.mark.parametrize(
    ("name", "value", "why"),
    [
        ("isolation.level", "read_uncommitted", "must be read_committed"),
        ("enable_auto_commit", True, "must be false"),
        ("enable.idempotence", False, "must be true"),
        ("topic.request.required.acks", 1, "must be all"),
        ("transactional.id", "mine", "--name"),
        ("session.timeout.ms", 45000, "kafka.session_timeout"),
        ("partitioner", "random", "cannot be set"),
        ("default.topic.config", {"acks": 0}, "needs a value"),
    ],
)
def test_exactly_once_cannot_be_switched_off(name, value, why):
    with pytest.raises(MonitorError, match=f"kafka.options: {name} .*{why}"):
        load_config(None, {"kafka": {"options": {name: value}}})


def test_secrets_are_known_by_their_names():
    names = "sasl.password ssl_password ssl.key.pem sasl.oauthbearer.client.secret sasl.oauthbearer.config proxy_url"
    secrets = {name: f"hunter{number}" for number, name in enumerate(names.split())}
    config = load_config(None, {"kafka": {"options": secrets | {"linger.ms": 5, "client.rack": "a"}}})
    assert set(secrets_in(config)) == set(secrets.values())
    assert "hunter" not in repr(config) + config.model_dump_json()


def test_an_error_that_quotes_a_secret_is_blanked(bare_rig):
    with pytest.raises(MonitorError, match=r'Invalid value "\*\*\*"'):
        connect(settings(bare_rig, "confluent-kafka", {"sasl.password": "hunter2", "compression.type": "hunter2"}))
