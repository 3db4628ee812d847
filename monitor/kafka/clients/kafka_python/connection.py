"""How kafka-python's handles are opened, and what their errors mean."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.kafka.clients import protocol
from monitor.kafka.clients.login import Login, Tokens
from monitor.kafka.clients.protocol import (
    milliseconds,
    tidy_up,
)
from monitor.kafka.messages import TopicPartition
from monitor.settings.kafka import KafkaSettings
from monitor.settings.secrets import revealed

CONSUMER = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
_LASTING = (
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidPartitionsError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.KafkaConfigurationError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
)


class _LastFailure(logging.Handler):
    """The library logs why it cannot connect, and raises only a timeout. Its log is kept for that alone."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        causes = [argument for argument in record.args or () if isinstance(argument, Exception)]
        if causes:
            # A broker that has refused a login also hangs up on retries, or lets the last one time out.
            timed_out = isinstance(causes[0], errors.KafkaTimeoutError | errors.RequestTimedOutError)
            if not timed_out and not (self.cause and "disconnected" in str(causes[0])):
                self.cause = str(causes[0])


_last_failure = _LastFailure(logging.WARNING)
logging.getLogger("kafka").addHandler(_last_failure)
logging.getLogger("kafka").propagate = False


class Connection:
    def __init__(self, settings: KafkaSettings, login: Login, brokers: list[str] | None = None) -> None:
        self._settings, self._login, user = settings, login, settings.username
        if user and settings.sasl_mechanism.startswith("SCRAM"):  # The library leaves out SCRAM's escapes.
            user = user.replace("=", "=3D").replace(",", "=2C")
        self._ours = {
            "bootstrap_servers": brokers or settings.bootstrap_servers.replace(" ", "").split(","),
            "client_id": "monitor",
            "security_protocol": settings.security_protocol,
            "ssl_cafile": settings.ca_file,
            "ssl_certfile": settings.certificate_file,
            "ssl_keyfile": settings.key_file,
            "sasl_mechanism": login.mechanism,
            "sasl_plain_username": user,
            "sasl_plain_password": login.password,
            "sasl_oauth_token_provider": login.tokens and _TokenProvider(login.tokens, settings.oauth_extensions),
            "bootstrap_timeout_ms": milliseconds(settings.timeout),
            "reconnect_backoff_max_ms": 1000,
        }
        self.theirs = dict(_option(name, value) for name, value in revealed(settings.options).items())
        self._timeout = milliseconds(settings.timeout)

    def admin(self) -> Any:
        return self.open(KafkaAdminClient, {}, {"request_timeout_ms": self._timeout})

    def open(self, kind: Any, needed: Mapping[str, Any], tuning: Mapping[str, Any]) -> Any:
        """A consumer, producer or admin client. `kafka.options` beats `tuning`, but not `needed`."""
        theirs = {name: value for name, value in self.theirs.items() if name in kind.DEFAULT_CONFIG}
        _last_failure.cause = ""
        with ExitStack() as on_failure:  # One that fails to connect would leave its thread and sockets behind.

            def network(**settings: Any) -> Any:
                made = KafkaNetClient(**settings)
                on_failure.callback(tidy_up, 1, made.close)
                return made

            try:
                handle = kind(**{**self._ours, **tuning, **theirs, **needed}, kafka_client=network)
            except (errors.KafkaConfigurationError, TypeError, ValueError) as error:
                raise protocol.refused(self._login.blanked(str(error))) from None
            except errors.KafkaError as error:
                cause = self._login.blanked(_last_failure.cause or str(error))
                raise protocol.unreachable(self._settings, cause) from None
            on_failure.pop_all()
        return handle


def _option(given: str, value: Any) -> tuple[str, Any]:
    """The library wants numbers and flags as such, and the environment gives text."""
    if (name := given.replace(".", "_")) not in _DEFAULTS:
        raise protocol.refused(f"kafka-python has no option {given}")
    if isinstance(_DEFAULTS[name], int | float) and isinstance(value, str) and value != "all":
        try:
            value = json.loads(value.lower())
        except ValueError:
            raise protocol.refused(f"{given} must be like its default, {_DEFAULTS[name]}") from None
    return name, value


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self._tokens.current().value

    def extensions(self) -> dict[str, str]:
        return self._extensions


@contextmanager
def translating() -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        ((part, offset),) = error.args[0].items()
        raise protocol.expired(TopicPartition(*part), offset) from None
    except errors.KafkaError as error:
        text = f"Kafka: {error}"
        if "FencedInstanceId" in text:
            raise protocol.replaced() from None
        if "AuthorizationFailed" in text:
            raise protocol.DeniedError(text) from None
        failure = protocol.RefusedError if isinstance(error, _LASTING) else protocol.InterruptedKafkaError
        raise failure(text) from None
