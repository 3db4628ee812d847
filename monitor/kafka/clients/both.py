"""Each library for what it is fastest at: confluent-kafka makes objects for every message that it reads."""

from monitor.kafka.clients import protocol
from monitor.kafka.clients.confluent.client import ConfluentClient
from monitor.kafka.clients.confluent.connection import translating
from monitor.kafka.clients.kafka_python.connection import Connection
from monitor.kafka.clients.kafka_python.reader import Reader


class BothClients(ConfluentClient):
    def reader(self) -> protocol.Reader:
        # kafka-python would spend the whole timeout on one silent address, so it is given only brokers that are up.
        with translating():
            live = self._brokers()
        return Reader(Connection(self.settings, self._connection.login, live), self._schema_headers)
