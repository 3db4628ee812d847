"""Writing the output topics: JSON, a message a row, with the fields of the replay's files."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import polars as pl

from monitor.events import TIME, Batch, as_iso
from monitor.kafka.clients.protocol import Writer
from monitor.kafka.messages import TopicPartition
from monitor.kafka.topics import Topics

if TYPE_CHECKING:
    from monitor.engine import Output


def write_results(
    writer: Writer, topics: Topics, source: TopicPartition, results: Iterable[Output], batches: Iterable[Batch]
) -> None:
    for result in results:
        write_rows(writer, topics.output("windows", source), result.windows, "agent")
        if len(result.message_windows):
            write_rows(writer, topics.output("message_windows", source), result.message_windows, "agent")
        write_rows(writer, topics.output("alerts", source), result.alerts, "agent")
        write_rows(writer, topics.output("notices", source), result.notices, "agent")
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
