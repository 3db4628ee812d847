"""Each library for what it is fastest at: confluent-kafka makes objects for every message that it reads."""

from monitor.kafka.clients import protocol
from monitor.kafka.clients.confluent.client import ConfluentClient
from monitor.kafka.clients.kafka_python.connection import Connection
from monitor.kafka.clients.kafka_python.reader import Reader


class BothClients(ConfluentClient):
    def reconnect(self) -> None:
        super().reconnect()
        self._for_readers = Connection(self.settings)

    def reader(self) -> protocol.Reader:
        return Reader(self._for_readers, self._schema_headers)
