"""Two thin clients behind one protocol."""

from contextlib import closing

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Client
from monitor.settings.kafka import KafkaSettings


def connect(settings: KafkaSettings, schema_headers: bool = False) -> closing[Client]:
    """A client that has reached a broker and logged in, for a `with` block.

    With `schema_headers`, its readers put a schema's id that came in a header before the value, as other producers do.
    """
    for name in ("ca_file", "certificate_file", "key_file"):
        path = getattr(settings, name)
        if path and not path.is_file():
            raise MonitorError(f"kafka.{name} {path}: no such file")
    if settings.client == "kafka-python":
        from monitor.kafka.clients.kafka_python.client import PythonClient

        return closing(PythonClient(settings, schema_headers))
    if settings.client == "both" and not settings.options:  # Those are in one library's words.
        from monitor.kafka.clients.both import BothClients

        return closing(BothClients(settings, schema_headers))
    from monitor.kafka.clients.confluent.client import ConfluentClient

    return closing(ConfluentClient(settings, schema_headers))
