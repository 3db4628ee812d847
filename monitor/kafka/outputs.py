"""The output topics: JSON, a message a row, with the fields of the replay's files."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.errors import MonitorError
from monitor.events import REJECTED, TIME, Batch, as_iso
from monitor.kafka.clients import connect
from monitor.kafka.clients.protocol import InterruptedKafkaError, Writer
from monitor.kafka.messages import TopicPartition
from monitor.kafka.stream import Stream
from monitor.kafka.topics import Topics, checked_name
from monitor.ops.health import Health
from monitor.settings.config import Config

if TYPE_CHECKING:
    from monitor.engine import Output

log = logging.getLogger(__name__)


def write_results(
    writer: Writer, topics: Topics, source: TopicPartition, results: Iterable["Output"], batches: Iterable[Batch]
) -> None:
    for result in results:
        write_rows(writer, topics.output("windows", source), result.windows, "agent")
        write_rows(writer, topics.output("alerts", source), result.alerts, "agent")
        write_rejected(writer, topics.output("rejected", source), result.rejected)
    for batch in batches:
        write_rejected(writer, topics.output("rejected", source), batch.rejected)


def write_feed(writer: Writer, topics: Topics, source: TopicPartition, batch: Batch, placed: Batch | None) -> None:
    if placed:
        write_rows(writer, topics.output("neurons", source), placed.events, "instrument")
    write_rejected(writer, topics.output("rejected", source), batch.rejected)


def write_rejected(writer: Writer, tp: TopicPartition, rejected: pl.DataFrame) -> None:
    if len(rejected):
        # The text is cut to what fits in a message beside the other fields. JSON may write a character as six bytes.
        others = pl.sum_horizontal(pl.exclude("input").str.len_chars()) + 20
        fitting = pl.col("input").str.head((writer.room // 6 - others.cast(pl.Int64)).clip(0))
        write_rows(writer, tp, rejected.with_columns(fitting), "reason")


def write_rows(writer: Writer, tp: TopicPartition, rows: pl.DataFrame, key: str) -> None:
    if len(rows):
        values = rows.with_columns(as_iso(pl.col(TIME))).write_ndjson().encode().splitlines()
        writer.send(tp.topic, rows[key].cast(pl.Binary).to_list(), values, tp.partition)


def announce(alerts: pl.DataFrame) -> None:
    """Alerts that are not muted go to standard output too, a JSON object a line."""
    if len(alerts):
        sys.stdout.buffer.write(alerts.filter(~alerts["muted"]).write_ndjson().encode())
        sys.stdout.buffer.flush()


@dataclass(frozen=True)
class Outputs:
    """Frames like the replay's files. `windows` and `neurons` have no columns when they have no rows."""

    windows: pl.DataFrame
    alerts: pl.DataFrame
    neurons: pl.DataFrame
    rejected: pl.DataFrame


class OutputReader:
    """Follows what workers of one name have committed, from the beginning. It joins no group; use it in `with`.

    `caught_up` is true once it has given all that the topics held when it was made.
    """

    def __init__(self, name: str, config: Config, only: Collection[str] = tuple(Outputs.__annotations__)) -> None:
        with ExitStack() as stack:
            client = self._client = stack.enter_context(connect(config.kafka))
            topics = [f"{checked_name(name)}.{suffix}" for suffix in only]
            tps = [TopicPartition(topic, number) for topic in topics for number in range(client.partitions(topic))]
            if not tps:
                raise MonitorError(
                    f"there is no topic {topics[0]} at {config.kafka.bootstrap_servers}: "
                    "start `monitor run` first, or give the --name that it runs under"
                )
            self._stream = Stream(client, client.offsets(tps, "earliest"))
            stack.callback(lambda: self._stream.close())
            self._first_ends, self._broken = self._stream.ends, False
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def caught_up(self) -> bool:
        return all(self._stream.positions[tp] >= end for tp, end in self._first_ends.items())

    def follow(self, timeout: float, health: Health) -> Outputs | None:
        """As `poll`, but it outlasts an outage: it then gives None, and connects anew at the next call."""
        try:
            if self._broken:
                self._client.reconnect()
                self._stream, old = Stream(self._client, self._stream.positions), self._stream
                old.close()
            self._stream.look()
            before = dict(self._stream.positions)
            outputs, self._broken = self.poll(timeout), False
        except InterruptedKafkaError as error:
            log.warning("%s; trying again", error)
            health.failed(str(error))
            self._broken = True
            time.sleep(timeout)
            return None
        if self._stream.caught_up or self._stream.positions != before:
            health.beat()
        else:
            health.blocked("results do not arrive")
        health.set_ready(self.caught_up, "reading earlier results")
        return outputs

    def poll(self, timeout: float) -> Outputs:
        lines: defaultdict[str, list[bytes]] = defaultdict(list)
        for messages in self._stream.poll(timeout):
            lines[messages.tp.topic.rpartition(".")[2]] += filter(None, messages.values.to_pylist())
        try:
            return Outputs(
                windows=_typed(lines["windows"]),
                alerts=_frame(lines["alerts"], ALERTS),
                neurons=_typed(lines["neurons"]),
                rejected=_frame(lines["rejected"], REJECTED),
            )
        except pl.exceptions.PolarsError as error:
            raise MonitorError(f"an output topic holds messages that no worker wrote: {error}") from None


def _frame(lines: list[bytes], schema: pl.Schema) -> pl.DataFrame:
    return pl.read_ndjson(b"\n".join(lines), schema=schema) if lines else schema.to_frame()


def _typed(lines: list[bytes]) -> pl.DataFrame:
    """JSON has no types for times, short numbers or missing values: give back those that the engine used."""
    if not lines:
        return pl.DataFrame()
    rows = pl.read_ndjson(b"\n".join(lines), infer_schema_length=None)
    types: dict[str, pl.DataType] = {name: pl.Float64() for name, dtype in rows.schema.items() if dtype == pl.Null}
    types |= {name: pl.Int32() for name in ("cluster", "neuron") if name in rows}
    if "embedding" in rows:
        width = int(rows["embedding"].list.len().to_numpy().max())  # A change of model may change it.
        padded = (
            pl.col("embedding").list.gather(list(range(width)), null_on_oob=True).list.eval(pl.element().fill_null(0))
        )
        rows = rows.with_columns(padded) if rows["embedding"].list.len().n_unique() > 1 else rows
        types |= {"embedding": pl.Array(pl.Float32, width), "distance": pl.Float32(), "drift": pl.Float32()}
    times = pl.col("^(start_|end_)?time$").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="ns", time_zone="UTC")
    return rows.cast(pl.Schema(types)).with_columns(times)
