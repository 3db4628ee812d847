"""What stays the same for as long as a worker runs."""

from dataclasses import dataclass, field

from monitor.config import Config
from monitor.engine import Engine
from monitor.kafka.clients.protocol import Client
from monitor.kafka.messages import Place
from monitor.kafka.stopping import Stop
from monitor.kafka.topics import Start, Topics
from monitor.metrics import Metrics
from monitor.model import Model
from monitor.service import Health
from monitor.tally import Tally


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
    stops: dict[Place, int] | None = None  # the offsets of --stop-at-end
    warm: Engine | None = None
    tally: Tally = field(default_factory=Tally)  # what this worker has committed

    def new_engine(self) -> Engine:
        return Engine(self.model, self.config, self.warm)
