"""`monitor publish`: files to topics, in our own columns and in time order."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from monitor.errors import MonitorError
from monitor.events import SECOND, Batch, Kind, as_iso
from monitor.formats import encode, kind_of, read_files
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Client, Writer
from monitor.kafka.messages import TopicPartition
from monitor.kafka.outputs import write_rejected
from monitor.kafka.topics import described, ensure_topic, message_limit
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
    with closing(_Outbox(client)) as outbox:
        try:
            sources = [
                _Source(outbox, upload, config, tally, None if number else on_progress)
                for number, upload in enumerate(uploads)
            ]
            clock = _Clock(speed) if speed else None
            while (sources := [source for source in sources if source.refill()]) and not stop.requested:
                until = min(source.events["time"][-1] for source in sources)
                if clock:
                    until = min(until, clock.tick(min(source.events["time"][0] for source in sources)))
                outbox.confirm()  # Only now, so that Kafka took the last events while the next were read.
                for source in reversed(sources):  # Quotes and books go before the fills that wait for them.
                    source.send(until)
            outbox.confirm()
            if sources:
                raise MonitorError("stopped before the end of the files")
            tally.stop_if_mostly_rejected(at_end=True)
        except (MonitorError, OSError) as error:
            raise MonitorError(f"{str(error).rstrip('.')}. {outbox.account()}") from None
    return tally


class _Outbox:
    """A writer for each topic, as their limits differ, and the count of what Kafka has taken."""

    def __init__(self, client: Client) -> None:
        self._client, self._stack = client, ExitStack()
        self._writers: dict[str, Writer] = {}
        self._sent: dict[tuple[str, Kind], tuple[int, int]] = {}  # by topic and kind: events, and the last one's time
        self._confirmed = dict(self._sent)

    def writer(self, topic: str, partitions: int) -> Writer:
        if topic not in self._writers:
            ensure_topic(self._client, topic, partitions)
            described(self._client, topic, ["Write"])
            writer = self._client.writer(max_bytes=message_limit(self._client, [topic]))
            self._writers[topic] = self._stack.enter_context(closing(writer))
        return self._writers[topic]

    def send(self, topic: str, events: pl.DataFrame, kind: Kind) -> None:
        self._sent[topic, kind] = self._sent.get((topic, kind), (0,))[0] + len(events), events["time"][-1]
        send_events(self._writers[topic], topic, events, kind)

    def confirm(self) -> None:
        for writer in self._writers.values():
            writer.flush()
        self._confirmed = dict(self._sent)

    def account(self) -> str:
        """How far it came."""
        parts = []
        for (topic, kind), (sent, _) in self._sent.items():
            count, last_time = self._confirmed.get((topic, kind), (0, 0))
            until = f" (the earliest, up to {pl.select(as_iso(pl.lit(last_time, pl.Int64))).item()})" if count else ""
            unsure = f", and perhaps some of the next {sent - count:,}" if sent > count else ""
            parts.append(f"{count:,} {kind} to {topic}{until}{unsure}")
        return f"Published {'; '.join(parts) or 'no event'}"

    def close(self) -> None:
        self._stack.close()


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
        outbox: _Outbox,
        upload: Upload,
        config: Config,
        tally: Tally,
        on_progress: Callable[[float], None] | None,
    ) -> None:
        self._outbox, self._topic, self._tally = outbox, upload.topic, tally
        self._kind = upload.kind or kind_of(upload.paths, config)
        batches = read_files(upload.paths, self._kind, config, on_progress)
        self._frames = _whole_instants(map(self._accounted, batches))
        self.events = next(self._frames, pl.DataFrame())
        outbox.writer(upload.topic, config.kafka.partitions)

    def refill(self) -> bool:
        if not len(self.events):
            self.events = next(self._frames, self.events)
        return bool(len(self.events))

    def send(self, until: int) -> None:
        if count := self.events["time"].search_sorted(until, side="right"):
            self._outbox.send(self._topic, self.events[:count], self._kind)
            self.events = self.events[count:]

    def _accounted(self, batch: Batch) -> pl.DataFrame:
        self._tally.read(batch, self._kind)
        self._tally.stop_if_mostly_rejected()
        if len(batch.rejected):
            tp = TopicPartition(f"{self._topic}.rejected", 0)
            write_rejected(self._outbox.writer(tp.topic, 1), tp, batch.rejected)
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
