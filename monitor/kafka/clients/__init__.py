"""Two thin clients behind one protocol."""

from contextlib import closing

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Client
from monitor.settings.kafka import KafkaSettings


def connect(settings: KafkaSettings) -> closing[Client]:
    """A client that has reached a broker and logged in, for a `with` block."""
    for name in ("ca_file", "certificate_file", "key_file"):
        path = getattr(settings, name)
        if path and not path.is_file():
            raise MonitorError(f"kafka.{name} {path}: no such file")
    if settings.client == "kafka-python":
        from monitor.kafka.clients.kafka_python import PythonClient

        return closing(PythonClient(settings))
    from monitor.kafka.clients.confluent import ConfluentClient

    return closing(ConfluentClient(settings))
