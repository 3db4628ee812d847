"""`monitor run`"""

import logging
import os
import re
import socket
from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from monitor.cli import options
from monitor.errors import MonitorError
from monitor.ops.stopping import Stop
from monitor.settings.config import load_config

if TYPE_CHECKING:
    from monitor.events import Kind
    from monitor.kafka.topics import Start

log = logging.getLogger(__name__)


def run(
    topic: Annotated[str | None, Option(help="The topic of fills, keyed by agent.")] = None,
    books_topic: Annotated[str | None, Option(help="A topic of order book snapshots.")] = None,
    quotes_topic: Annotated[str | None, Option(help="A topic of best bids and asks.")] = None,
    model_folder: options.ModelFolder = None,
    port: Annotated[int | None, Option(help="For /metrics; the first free one from 9108 by default.")] = None,
    name: options.Name = None,
    start: Annotated[str, Option(help="Where a new name begins: earliest, latest or an ISO time.")] = "earliest",
    warm_start: options.WarmStart = None,
    stop_at_end: Annotated[bool, Option("--stop-at-end", help="End at the offsets that are last now.")] = False,
    servers: options.Servers = None,
    input_format: options.Format = None,
    config_file: options.ConfigFile = None,
) -> None:
    """Watch Kafka topics, and write windows and alerts exactly once. Start more copies to go faster."""
    stop = Stop().on_signals()
    for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):  # On small batches, thread pools only spin.
        os.environ.setdefault(variable, "1")
    flags = {"model": model_folder, "service.port": port, "kafka.bootstrap_servers": servers}
    config = load_config(config_file, flags | {"input.format": input_format})
    given: dict[Kind, str | None] = {"fills": topic, "quotes": quotes_topic, "books": books_topic}
    inputs = {kind: value for kind, value in given.items() if value}
    if not topic and (quotes_topic or not books_topic):
        raise MonitorError("name the fills with --topic, or run on books alone with --books-topic")
    if len(set(inputs.values())) < len(inputs):
        raise MonitorError("fills, quotes and books each need a topic of their own")
    name = name or next(iter(inputs.values()))

    from monitor.kafka.clients import connect
    from monitor.kafka.clients.kafka_python import batches
    from monitor.kafka.job import Job
    from monitor.kafka.topics import explaining_permissions, patiently, prepare
    from monitor.kafka.worker import Worker
    from monitor.model import Model
    from monitor.ops import logs
    from monitor.ops.health import Health
    from monitor.ops.metrics import Metrics
    from monitor.rehearsal import rehearse
    from monitor.replay.stored import load_warm_start
    from monitor.web.service import Service

    logs.setup(config.service, config)
    model = Model.load(config.model)
    if model.advice:
        logging.getLogger(__name__).warning("%s", model.advice)
    config = model.configure(config)
    first = _parse_start(start, config.time_zone)
    if topic and not model.behavior:
        raise MonitorError(f"{config.model} was trained on books alone: name them with --books-topic, not --topic")
    if not topic and not model.maps:
        raise MonitorError(f"{config.model} has no book map: train it with --books")
    health = Health()
    metrics = Metrics(model, config, health)
    with explaining_permissions(name, inputs), connect(config.kafka, bool(config.input.registry.url)) as client:
        topics = prepare(client, name, inputs)
        stops = patiently(lambda: client.offsets(topics.tps, "end")) if stop_at_end else None
        warm = load_warm_start(warm_start, model, config) if warm_start else None
        with Service(config.service, metrics.routes, health) as service:
            worker_id = config.kafka.worker_id or re.sub(r"[^\w.-]", "-", f"{socket.gethostname()}-{service.port}")
            job = Job(client, topics, model, config, worker_id, stop, health, metrics, first, stops, warm)
            rehearse(model, config, inputs)  # Before it takes partitions, so that its first batches are not slow.
            batches.rehearse()
            Worker(job).run()
    counts = job.tally.summary() | {"join_timeouts": job.tally.counts["join_timeouts"]}
    log.info("stopped; committed %s", ", ".join(f"{name}={n}" for name, n in counts.items() if isinstance(n, int)))


def _parse_start(start: str, time_zone: str) -> Start:
    if start == "earliest":
        return "earliest"
    if start == "latest":
        return "latest"
    try:
        moment = datetime.fromisoformat(start)
    except ValueError:
        raise MonitorError(f"--start {start}: write earliest, latest, or a time such as 2025-03-01T09:30") from None
    if moment.year <= 1970:
        return "earliest"
    return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(time_zone))
