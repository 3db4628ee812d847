"""`monitor publish`: files to topics, in our own columns and in time order."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from monitor.events import SECOND, Batch, Kind
from monitor.formats import encode, kind_of, read_files
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Client, Writer
from monitor.kafka.messages import TopicPartition
from monitor.kafka.outputs import write_rejected
from monitor.kafka.topics import ensure_topic
from monitor.ops.stopping import Stop
from monitor.settings.config import Config

TICK_SECONDS = 0.01
MAX_PAUSE_SECONDS = 5  # With a speed, nights and other gaps are cut to this.


@dataclass(frozen=True)
class Upload:
    """Without a `kind`, the files' columns tell it."""

    paths: Sequence[Path]
    topic: str
    kind: Kind | None = None


def send_events(writer: Writer, topic: str, events: pl.DataFrame, kind: Kind) -> None:
    """Fills are keyed by agent, quotes and books by instrument."""
    keys = events["agent" if kind == "fills" else "instrument"]
    writer.send(topic, keys.cast(pl.Binary).to_list(), encode(events, kind).cast(pl.Binary).to_list())


def publish(
    client: Client,
    uploads: Sequence[Upload],
    config: Config,
    speed: float | None,
    stop: Stop,
    on_progress: Callable[[float], None],
) -> Tally:
    """All uploads share one clock, which runs at `speed` times the market's, or as fast as it can."""
    tally = Tally()
    with closing(client.writer()) as writer:
        sources = [
            _Source(client, writer, upload, config, tally, None if number else on_progress)
            for number, upload in enumerate(uploads)
        ]
        clock = _Clock(speed) if speed else None
        while (sources := [source for source in sources if source.refill()]) and not stop.requested:
            until = min(source.events["time"][-1] for source in sources)
            if clock:
                until = min(until, clock.tick(min(source.events["time"][0] for source in sources)))
            for source in reversed(sources):  # Quotes and books go before the fills that wait for them.
                source.send(until)
        writer.flush()
    tally.stop_if_mostly_rejected(at_end=True)
    return tally


class _Clock:
    def __init__(self, speed: float) -> None:
        self._rate = speed * SECOND  # Market nanoseconds a second.
        self._origin: tuple[int, float] | None = None

    def tick(self, next_time: int) -> int:
        """Wait a little, and return the market's time."""
        time.sleep(TICK_SECONDS)
        now = time.monotonic()
        start, began = self._origin = self._origin or (next_time, now)
        if (next_time - start) / self._rate - (now - began) > MAX_PAUSE_SECONDS:
            start, began = self._origin = next_time, now + MAX_PAUSE_SECONDS
        return start + int(max(-1.0, min((now - began) * self._rate, 2.0**62)))


class _Source:
    """`events` are read but not yet sent."""

    def __init__(
        self,
        client: Client,
        writer: Writer,
        upload: Upload,
        config: Config,
        tally: Tally,
        on_progress: Callable[[float], None] | None,
    ) -> None:
        self._client, self._writer, self._topic, self._tally = client, writer, upload.topic, tally
        self._kind = upload.kind or kind_of(upload.paths, config)
        batches = read_files(upload.paths, self._kind, config, on_progress)
        self._frames = _whole_instants(map(self._accounted, batches))
        self.events = next(self._frames, pl.DataFrame())
        ensure_topic(client, upload.topic, client.settings.partitions)

    def refill(self) -> bool:
        if not len(self.events):
            self.events = next(self._frames, self.events)
        return bool(len(self.events))

    def send(self, until: int) -> None:
        if count := self.events["time"].search_sorted(until, side="right"):
            send_events(self._writer, self._topic, self.events[:count], self._kind)
            self.events = self.events[count:]

    def _accounted(self, batch: Batch) -> pl.DataFrame:
        self._tally.read(batch, self._kind)
        self._tally.stop_if_mostly_rejected()
        if len(batch.rejected):
            ensure_topic(self._client, f"{self._topic}.rejected", 1)
            write_rejected(self._writer, TopicPartition(f"{self._topic}.rejected", 0), batch.rejected)
        return batch.events


def _whole_instants(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """No frame ends within an instant, where a pause to read on could make a live worker split an order."""
    last: list[pl.DataFrame] = []
    for frame in filter(len, frames):
        events = pl.concat([*last, frame], how="diagonal")
        cut = events["time"].search_sorted(events["time"][-1], side="left") or len(events)
        yield events[:cut]
        last = [events[cut:]]
    yield from filter(len, last)
