"""How confluent-kafka's handles are opened, and what their errors mean."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import (
    KafkaError,
    KafkaException,
)

from monitor.errors import MonitorError
from monitor.kafka.clients import protocol
from monitor.kafka.clients.login import Login
from monitor.settings.kafka import KafkaSettings
from monitor.settings.secrets import revealed

# Failures come back as exceptions and are reported once, so the library's own lines are dropped unless asked for.
_UNHEARD = logging.Logger("librdkafka", logging.CRITICAL + 1)
_LASTING = (
    *("INVALID_ARG", "INVALID_CONFIG", "SESSION_TIMEOUT", "TRANSACTION_TIMEOUT", "REPLICATION_FACTOR", "POLICY"),
    *("INVALID_PARTITIONS", "INCONSISTENT_GROUP_PROTOCOL", "TOPIC_EXCEPTION"),
)


class Connection:
    def __init__(self, settings: KafkaSettings) -> None:
        self.login = login = Login(settings)
        ours = {
            "bootstrap.servers": settings.bootstrap_servers,
            "client.id": "monitor",
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file,
            "sasl.mechanism": login.mechanism,
            "sasl.username": login.password and settings.username,
            "sasl.password": login.password,
            "allow.auto.create.topics": False,
            "socket.nagle.disable": True,
            "retry.backoff.ms": 10,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "log_level": 0,
        }
        self._theirs = {_dotted(name): _text(value) for name, value in revealed(settings.options).items()}
        self._ours: dict[str, Any] = {name: _text(value) for name, value in ours.items() if value is not None}
        self._ours["logger"] = logging.getLogger("monitor.librdkafka") if "debug" in self._theirs else _UNHEARD
        if tokens := login.tokens:
            self._ours["oauth_cb"] = lambda _: (*tokens.current(), "monitor", dict(settings.oauth_extensions))

    def open(self, kind: Callable[..., Any], needed: Mapping[str, Any], tuning: Mapping[str, Any] | None = None) -> Any:
        """A consumer, producer or admin client. `kafka.options` beats `tuning`, but not `needed`."""
        try:
            return kind({**self._ours, **(tuning or {}), **self._theirs, **needed})
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise protocol.refused(self.login.blanked(cause)) from None


def _dotted(name: str) -> str:
    """An environment variable's name can have no dots."""
    return name if "." in name or name == "log_level" else name.replace("_", ".")


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _translated(error: KafkaError) -> MonitorError:
    name = error.name()
    text = f"Kafka: {error.str().strip()} ({name.lstrip('_')})"
    if name == "FENCED_INSTANCE_ID" or "Static consumer fenced" in text:
        return protocol.replaced()
    if "AUTHORIZATION_FAILED" in name:
        return protocol.DeniedError(text)
    if any(word in name for word in _LASTING):
        return protocol.RefusedError(text)
    return protocol.InterruptedKafkaError(text)


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _translated(error.args[0]) from None
