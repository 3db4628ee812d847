"""Reading on kafka-python. The library fetches and follows leaders, and `batches` unpacks what it brings."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from itertools import batched, chain
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.consumer.fetcher import Fetcher
from kafka.structs import TopicPartition as ClientPartition

from monitor.kafka.clients.kafka_python.batches import Batches
from monitor.kafka.clients.kafka_python.connection import CONSUMER, Connection, translating
from monitor.kafka.clients.protocol import tidy_up
from monitor.kafka.messages import MAX_POLL_RECORDS, Fields, Messages, TopicPartition, by_partition

_RUNS = 8  # taken at once, as each call waits for the library's own thread
_FIELDS = Fields(attrgetter("key"), attrgetter("value"), attrgetter("offset"), attrgetter("timestamp"))


class Reader:
    def __init__(self, connection: Connection, schema_headers: bool) -> None:
        tuning = {"fetch_max_wait_ms": 250, "max_partition_fetch_bytes": 2**22, "fetch_max_bytes": 2**24}
        self._consumer = connection.open(KafkaConsumer, CONSUMER, tuning)
        # The library has no public way to hand over bytes, which is why its minor version is pinned.
        fetcher = self._consumer._fetcher
        fetcher.PartitionRecords = partial(Fetched, schema_headers=schema_headers)
        fetcher._net = SimpleNamespace(run=partial(_wait, fetcher._net.run))
        self._spare: deque[Messages] = deque()  # unpacked, but past the last poll's limit
        self.positions: dict[TopicPartition, int] = {}

    def add(self, offsets: Mapping[TopicPartition, int]) -> None:
        self.positions.update(offsets)
        self._consumer.assign([ClientPartition(*tp) for tp in {*self.positions, *self._consumer.assignment()}])
        for tp, offset in offsets.items():
            self._consumer.seek(ClientPartition(*tp), offset)
            self._consumer.resume(ClientPartition(*tp))

    def remove(self, tps: Collection[TopicPartition]) -> None:
        self._spare = deque(run for run in self._spare if run.tp not in tps)
        for tp in tps:
            del self.positions[tp]
            self._consumer.pause(ClientPartition(*tp))

    @translating()
    def poll(self, limit: int, timeout: float) -> list[Messages]:
        found = by_partition([run] for run in self._runs(limit, timeout))
        # The library's own position also steps over markers. Its public way there looks at every partition each time.
        self.positions.update({tp: self._consumer._subscription.position(tp).offset for tp in self.positions})
        self.positions.update((run.tp, run.offset(0)) for run in reversed(self._spare))
        return found

    def _runs(self, limit: int, timeout: float) -> Iterator[Messages]:
        while limit:
            if not self._spare:
                self._spare.extend(chain.from_iterable(self._consumer.poll(timeout * 1000, _RUNS).values()))
            if not self._spare:
                return
            run, most = self._spare.popleft(), min(limit, MAX_POLL_RECORDS)
            if len(run) > most:
                self._spare.appendleft(run[most:])
                run = run[:most]
            limit, timeout = limit - len(run), 0
            yield run

    def close(self) -> None:
        tidy_up(1, self._consumer.close)


def _wait(run: Callable[..., object], *arguments: Any) -> None:
    """The library's wait for a fetch. Its timeout makes a cycle that would keep all that the poll has read."""
    try:
        run(*arguments)
    except errors.KafkaTimeoutError as error:
        error.__traceback__ = None


class Fetched(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's share of a fetch. What the library takes for a record is a run of `Messages`."""

    def __init__(self, *arguments: Any, schema_headers: bool, **options: Any) -> None:
        self._schema_headers = schema_headers
        super().__init__(*arguments, **options)

    def _maybe_skip_record(self, _: Messages) -> bool:
        return False

    def _unpack_records(self, part: Any, records: Any, *deserializers: None) -> Iterator[Messages]:
        tp = TopicPartition(*part)
        batches = Batches(tp, records._buffer)
        if batches.is_current:
            runs = self._runs(batches)
        else:  # Written before Kafka 0.11, and left to the library.
            old = batched(super()._unpack_records(part, records, *deserializers), MAX_POLL_RECORDS, strict=False)
            fields = _FIELDS._replace(headers=attrgetter("headers")) if self._schema_headers else _FIELDS
            runs = (Messages.of(tp, some, fields) for some in old)
        # A batch comes whole, and so may begin before the offset that was asked for.
        return filter(len, (run[run.count_before(self.fetch_offset) :] for run in runs))

    def _runs(self, batches: Batches) -> Iterator[Messages]:
        aborted = [(each.producer_id, each.first_offset) for each in self.aborted_transactions]
        try:
            for run, end, epoch in batches.runs(aborted, self._schema_headers):
                self.next_fetch_offset, self.leader_epoch = end, epoch
                self.bytes_read += 1  # Any will do: the library then gives other partitions their turn.
                yield run
        except Exception:  # The library forgets the error if the partition is paused, and would then take for ever.
            self.drain()
            raise
        self.drain()
