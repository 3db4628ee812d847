"""What stays the same while a worker runs, unless a topic is made again."""

from dataclasses import dataclass, field
from functools import cached_property

from monitor.engine import Engine
from monitor.events import Kind
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Client
from monitor.kafka.decoding import TopicDecoder
from monitor.kafka.messages import TopicPartition
from monitor.kafka.progress import Progress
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

    @cached_property
    def progress(self) -> Progress:
        return Progress(self.health)

    def decoder(self, kind: Kind) -> TopicDecoder:
        return TopicDecoder(kind, self.config, keyed=kind == "fills" and len(self.topics.inputs[kind]) > 1)

    def new_engine(self) -> Engine:
        return Engine(self.model, self.config, self.warm)
