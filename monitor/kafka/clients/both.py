"""Each library for what it is fastest at: confluent-kafka makes objects for every message that it reads."""

from monitor.kafka.clients import protocol
from monitor.kafka.clients.confluent.client import ConfluentClient
from monitor.kafka.clients.kafka_python.connection import Connection
from monitor.kafka.clients.kafka_python.reader import Reader


class BothClients(ConfluentClient):
    def reader(self) -> protocol.Reader:
        # kafka-python would spend the whole timeout on one silent address, so it is given only brokers that are up.
        live = ",".join(f"[{n.host}]:{n.port}" if ":" in n.host else f"{n.host}:{n.port}" for n in self._brokers)
        settings = self.settings.model_copy(update={"bootstrap_servers": live})
        return Reader(Connection(settings, self._connection.login), self._schema_headers)
