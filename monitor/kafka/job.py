"""What stays the same for as long as a worker runs."""

from dataclasses import dataclass, field

from monitor.engine import Engine
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Client
from monitor.kafka.messages import TopicPartition
from monitor.kafka.topics import Start, Topics
from monitor.model import Model
from monitor.ops.health import Health
from monitor.ops.metrics import Metrics
from monitor.ops.stopping import Stop
from monitor.settings.config import Config


@dataclass(frozen=True)
class Job:
    client: Client
    topics: Topics
    model: Model
    config: Config
    worker_id: str
    stop: Stop
    health: Health
    metrics: Metrics
    start: Start = "earliest"
    stops: dict[TopicPartition, int] | None = None  # the offsets of --stop-at-end
    warm: Engine | None = None
    tally: Tally = field(default_factory=Tally)  # what this worker has committed

    def new_engine(self) -> Engine:
        return Engine(self.model, self.config, self.warm)
