"""Two thin clients behind one protocol."""

from contextlib import closing

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Client
from monitor.settings.kafka import KafkaSettings


def connect(settings: KafkaSettings) -> closing[Client]:
    """A client that has reached a broker and logged in, for a `with` block."""
    password = _password(settings)
    for name in ("ca_file", "certificate_file", "key_file"):
        path = getattr(settings, name)
        if path and not path.is_file():
            raise MonitorError(f"kafka.{name} {path}: no such file")
    if settings.client == "kafka-python":
        from monitor.kafka.clients.kafka_python import PythonClient

        return closing(PythonClient(settings, password))
    from monitor.kafka.clients.confluent import ConfluentClient

    return closing(ConfluentClient(settings, password))


def _password(settings: KafkaSettings) -> str | None:
    if not settings.security_protocol.startswith("SASL"):
        if settings.username:
            raise MonitorError("kafka.username is set, but kafka.security_protocol is not SASL_SSL or SASL_PLAINTEXT")
        return None
    if settings.sasl_mechanism == "GSSAPI":
        return None
    if settings.username and settings.password:
        return settings.password.get_secret_value()
    if settings.username and settings.password_file:
        return settings.password_file.read_text("utf-8").rstrip("\r\n")
    raise MonitorError(
        f"{settings.security_protocol} needs kafka.username, and MONITOR_KAFKA__PASSWORD or kafka.password_file"
    )
