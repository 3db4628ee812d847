"""`monitor publish --from-topic`: key a topic by agent, merging its partitions by time, exactly once."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import polars as pl

from monitor.errors import MonitorError, OutageError
from monitor.events import Batch, Kind
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Assignment, Client, Committed, Group, Writer
from monitor.kafka.decoding import TopicDecoder
from monitor.kafka.faults import Faults
from monitor.kafka.messages import TopicPartition
from monitor.kafka.outputs import write_rejected
from monitor.kafka.publish import send_events
from monitor.kafka.stream import BATCH, Stream
from monitor.kafka.topics import described, ensure_topic, existing, message_limit, partitions_of, patiently
from monitor.kafka.waiting import AFTER_ALL, Waiting
from monitor.ops.stopping import Stop
from monitor.settings.config import Config

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.25
OUTAGE_SECONDS = 120  # Twice what a broker's death may cost.


def rekey(client: Client, source: str, target: str, kind: Kind, config: Config, stop: Stop, to_end: bool) -> Tally:
    """One process does it, since it must see all partitions. A second one fences the first and carries on."""
    if source == target:
        raise MonitorError("--from-topic and --topic must differ")
    tps, name = partitions_of(client, source), f"{target}.rekey"
    stops = client.offsets(tps, "end") if to_end else None
    ensure_topic(client, target, client.settings.partitions)
    ensure_topic(client, f"{target}.rejected", 1)
    source_id, limit = described(client, source, ["Read"]).id, message_limit(client, [target, f"{target}.rejected"])
    faults, tally = Faults(client, kind, tps, partial(TopicDecoder, kind, config), stops), Tally()

    def copy() -> Iterator[None]:
        """From the last commit on. It yields after each turn."""
        with (
            closing(patiently(lambda: client.writer(name, limit))) as writer,
            closing(client.group(name)) as group,
            closing(Stream(client, _starts(client, writer, group, tps, target), stops)) as stream,
        ):
            merger, checked = _Merger(stream, kind, config), time.monotonic()
            while not (stop.requested or (to_end and stream.caught_up and merger.committed == stream.positions)):
                began = time.monotonic()
                batches = merger.due()
                if began - checked > CHECK_SECONDS:
                    checked = began
                    _require_same(client, source, source_id, len(tps))
                faults.check(batches)
                merger.commit(batches, writer, target, group.outsider())
                for batch in batches:
                    tally.read(batch, kind)
                yield
                time.sleep(max(0.0, began + client.settings.commit_interval.total_seconds() - time.monotonic()))

    _outlasting_outages(copy, client)
    return tally


def _outlasting_outages(turns: Callable[[], Iterator[None]], client: Client) -> None:
    """Begin again on a new connection after each outage, unless no turn has succeeded for too long."""
    succeeded, broken = time.monotonic(), False
    while True:
        try:
            if broken:
                client.reconnect()
            for _ in turns():
                succeeded = time.monotonic()
            return
        except OutageError as error:
            if time.monotonic() - succeeded > OUTAGE_SECONDS:
                raise
            log.warning("%s; going back to the last commit", error)
            broken = True
            time.sleep(CHECK_SECONDS)


def _require_same(client: Client, topic: str, topic_id: str, partitions: int) -> None:
    info = existing(client, topic)
    if info.id != topic_id or info.partitions > partitions:
        cause = "was made again" if info.id != topic_id else "has grown"
        raise MonitorError(f"topic {topic} {cause}: start this command again, to read all of it")


def _starts(
    client: Client, writer: Writer, group: Group, tps: list[TopicPartition], target: str
) -> dict[TopicPartition, int]:
    """The first commit copies nothing, so a target with messages and no offsets means that they were lost."""
    committed = group.committed(tps)
    if not committed and any(client.offsets(partitions_of(client, target), "high_watermark").values()):
        raise MonitorError(
            f"topic {target} has messages, but group {target}.rekey has no offset in {tps[0].topic} (it may have "
            "expired), so copying could repeat fills: choose a new --topic, or set the group's offsets"
        )
    starts = client.offsets(tps, "earliest") | {tp: entry.offset for tp, entry in committed.items()}
    writer.begin()
    writer.commit({tp: Committed(offset) for tp, offset in starts.items()}, group.outsider())
    return starts


class _Merger:
    def __init__(self, stream: Stream, kind: Kind, config: Config) -> None:
        self._stream, self._kind, self._quiet = stream, kind, config.kafka.quiet_time.total_seconds()
        # Messages are decoded for their times and again when they go, and a decoder may remember what it has seen.
        self._timers = {tp: TopicDecoder(kind, config) for tp in stream.positions}
        self._decoders = {tp: TopicDecoder(kind, config) for tp in stream.positions}
        self._waiting = {tp: Waiting() for tp in stream.positions}
        self.committed = dict(stream.positions)

    def due(self) -> list[Batch]:
        """Read on, and give the messages before which no partition can still hold an earlier one."""
        stream = self._stream
        for messages in stream.poll():
            batch = self._timers[messages.tp].decode(messages)
            self._waiting[messages.tp].add(messages, batch, time.monotonic())
        if any(self._waiting.values()):
            stream.look()
        until = min((self._passed(tp) for tp in self._waiting), default=AFTER_ALL)
        batches = []
        for tp, waiting in self._waiting.items():
            if count := waiting.count_until(until):
                messages, _ = waiting.take(count)
                batches.append(self._decoders[tp].decode(messages))
        stream.hold([p for p, waiting in self._waiting.items() if len(waiting) >= BATCH and self._passed(p) > until])
        return batches

    def _passed(self, tp: TopicPartition) -> int:
        """The time up to which this partition has given everything. An instant's fills go out together."""
        stream, waiting = self._stream, self._waiting[tp]
        settled = AFTER_ALL if stream.bounded else waiting.first_time_after(stream.current[tp] - self._quiet) - 1
        if stream.behind(tp):
            return min(settled, waiting.reached - 1)
        return settled

    def commit(self, batches: list[Batch], writer: Writer, target: str, assignment: Assignment) -> None:
        offsets = {p: w.first_offset if w else self._stream.positions[p] for p, w in self._waiting.items()}
        if offsets == self.committed:
            return
        writer.begin()
        for batch in batches:
            write_rejected(writer, TopicPartition(f"{target}.rejected", 0), batch.rejected)
        if frames := [batch.events.drop("message") for batch in batches if len(batch.events)]:
            send_events(writer, target, pl.concat(frames, how="diagonal").sort("time", maintain_order=True), self._kind)
        writer.commit({tp: Committed(offset) for tp, offset in offsets.items()}, assignment)
        self.committed = offsets
