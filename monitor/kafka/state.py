"""A partition of the compacted state topic: a snapshot, the changes since, and a checkpoint with their offset.

Records are keyed 0, 1, 2... from the latest snapshot, so the next snapshot overwrites them and tombstones the rest.
A record is one byte, which is 1 if it ends a piece of the engine's state, and up to `CHUNK` bytes of that piece.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from monitor.engine import Engine
from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import Committed, Writer
from monitor.kafka.messages import Messages, TopicPartition

FORMAT = 1
CHUNK = 900_000
_KEY_BYTES = 16
CHECKPOINT = b"checkpoint"
# A snapshot is due when the changes outweigh the last one and this many bytes, or would be slow to apply.
MIN_CHANGE_BYTES = 16 * 2**20
MAX_CHANGES = 5000
POLLED = 16  # records at a time, since each may be a whole chunk and is copied a few times


class Note(msgspec.Struct):
    """Committed with the group's offset, so that lost state is noticed and dead records need not be read."""

    model: str
    serial: int = 0
    read_from: int = 0  # the next owner's start: in the state topic for fills, in the feed itself otherwise

    def beside(self, offset: int) -> Committed:
        return Committed(offset, msgspec.json.encode(self).decode())


def note_of(committed: Committed | None) -> Note | None:
    """None if the offset was not committed by a worker."""
    try:
        return msgspec.json.decode(committed.note, type=Note) if committed else None
    except msgspec.DecodeError:
        return None


class Checkpoint(msgspec.Struct):
    """The last record of every commit."""

    format: int
    model: str
    topic: str
    offset: int  # of the first message that the state does not hold
    serial: int = 0  # commits so far
    records: int = 0
    snapshot_offset: int = 0  # in the state topic: at or before the latest snapshot
    snapshot_bytes: int = 0
    change_bytes: int = 0
    changes: int = 0
    columns: set[str] = set()  # those in which the fills have had a value
    feeds: list[tuple[str, int, int]] = []  # topic, partition, offset: where joins must read from
    topic_ids: dict[str, str] = {}  # of the inputs: an offset means nothing in another topic of the same name

    @property
    def committed(self) -> Committed:
        return Note(self.model, self.serial, self.snapshot_offset).beside(self.offset)

    @property
    def snapshot_due(self) -> bool:
        return self.changes >= MAX_CHANGES or self.change_bytes > max(self.snapshot_bytes, MIN_CHANGE_BYTES)


def write_snapshot(writer: Writer, tp: TopicPartition, checkpoint: Checkpoint, engine: Engine, end: int) -> None:
    """`end` is the state partition's end before this transaction."""
    before, checkpoint.records = checkpoint.records, 0
    engine.drop_idle()
    checkpoint.snapshot_bytes = _write_pieces(writer, tp, checkpoint, engine.snapshot())
    checkpoint.snapshot_offset, checkpoint.changes, checkpoint.change_bytes = end, 0, 0
    surplus = [b"%d" % number for number in range(checkpoint.records, before)]
    writer.send(tp.topic, surplus, [None] * len(surplus), tp.partition)


def write_changes(writer: Writer, tp: TopicPartition, checkpoint: Checkpoint, engine: Engine) -> None:
    checkpoint.change_bytes += _write_pieces(writer, tp, checkpoint, engine.changes())
    checkpoint.changes += 1


def write_checkpoint(writer: Writer, tp: TopicPartition, checkpoint: Checkpoint) -> None:
    checkpoint.serial += 1
    writer.send(tp.topic, [CHECKPOINT], [msgspec.json.encode(checkpoint)], tp.partition)


def _write_pieces(writer: Writer, tp: TopicPartition, checkpoint: Checkpoint, pieces: Iterable[bytes]) -> int:
    size, chunk = 0, min(CHUNK, writer.room - _KEY_BYTES)
    for piece in pieces:
        for start in range(0, len(piece), chunk):
            record = bytes([start + chunk >= len(piece)]) + memoryview(piece)[start : start + chunk]
            writer.send(tp.topic, [b"%d" % checkpoint.records], [record], tp.partition)
            checkpoint.records += 1
        if (size + len(piece)) // MIN_CHANGE_BYTES > size // MIN_CHANGE_BYTES:
            writer.flush()  # A large snapshot must not sit in memory a second time.
        size += len(piece)
    return size


class _Restorable(Protocol):
    def restore(self, piece: bytes) -> object: ...


class Restorer[Engine: _Restorable]:
    """Rebuilds an engine from a partition's records, in their order. Earlier snapshots may have holes."""

    def __init__(self, new_engine: Callable[[], Engine]) -> None:
        self._new_engine = new_engine
        self._engine: Engine | None = None
        self._chunks: list[bytes] = []
        self._records = 0
        self.checkpoint: Checkpoint | None = None

    def read(self, messages: Messages) -> None:
        try:
            for key, value in zip(messages.keys.to_pylist(), messages.values.to_pylist(), strict=True):
                if value and key == CHECKPOINT:
                    self.checkpoint = _checkpoint(value)
                elif value:
                    self._apply(key, value)
        except (MonitorError, msgspec.DecodeError) as error:
            raise MonitorError(f"{messages.tp}: {error}") from None

    def engine(self) -> Engine | None:
        """None if records that the checkpoint counts are missing."""
        if not self.checkpoint or not self.checkpoint.records:
            return self._new_engine()
        return self._engine if self._records == self.checkpoint.records else None

    def _apply(self, key: bytes | None, record: bytes) -> None:
        if key == b"0":
            self._engine, self._chunks, self._records = self._new_engine(), [], 0
        if not self._engine or key != b"%d" % self._records:
            self._engine = None
            return
        self._records += 1
        self._chunks.append(record[1:])
        if record[0]:
            self._engine.restore(b"".join(self._chunks))
            self._chunks = []


class _Versioned(msgspec.Struct):
    format: int


def _checkpoint(value: bytes) -> Checkpoint:
    version = msgspec.json.decode(value, type=_Versioned).format
    if version != FORMAT:
        raise MonitorError(f"the state has format {version} and this monitor reads {FORMAT}: upgrade it")
    return msgspec.json.decode(value, type=Checkpoint)
