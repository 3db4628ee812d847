"""Telling a burst of bad messages, which are set aside, from a fault that lasts, which stops the reader.

The verdict comes from the topic and not from what this process has read. So a restart gives the same one, until the
newest messages are good again.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from monitor.errors import MonitorError
from monitor.events import Batch, Kind, only_fills
from monitor.formats.tally import Tally
from monitor.kafka.clients.protocol import Client
from monitor.kafka.decoding import WRONG_KEY, TopicDecoder
from monitor.kafka.messages import Messages, TopicPartition
from monitor.kafka.stream import BATCH, Stream
from monitor.kafka.topics import first_offsets, rekeying_advice

log = logging.getLogger(__name__)

NEWEST, EARLIER = 100, 2000  # Messages in a sample. Few show that a fault has ended, and many that it is no accident.
SUSPICIOUS = 100  # The topic is examined once rejected rows outnumber good ones by so many.
EXAMINE_SECONDS = 5
PROBES = 16  # Samples over a stretch of the topic. One good one shows that its bad ends are separate bursts.

Offsets = Mapping[TopicPartition, int]


class _Fault(NamedTuple):
    reason: str  # the commonest
    sentence: str


class Faults:
    """Watches one topic. With `stops`, the topic ends there."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        tps: list[TopicPartition],
        new_decoder: Callable[[], TopicDecoder],
        stops: Offsets | None,
    ) -> None:
        self._client, self._kind, self._tps, self._new_decoder, self._stops = client, kind, tps, new_decoder, stops
        self._excess, self._examined = SUSPICIOUS, -float("inf")  # A fault may be why the last process ended.

    def check(self, batches: Iterable[Batch]) -> None:
        """Call before their commit, so that a fault that lasts consumes nothing more."""
        excess = sum(len(batch.rejected) - len(only_fills(batch.events)) for batch in batches)
        self._excess = min(max(self._excess + excess, 0), SUSPICIOUS)
        if excess > 0 and self._excess == SUSPICIOUS and time.monotonic() - self._examined > EXAMINE_SECONDS:
            self._examine()
            self._examined = time.monotonic()

    def _examine(self) -> None:
        client, limit = self._client, self._client.settings.reject_limit
        starts = client.offsets(self._tps, "earliest")
        ends = {tp: self._stops[tp] for tp in self._tps} if self._stops else client.offsets(self._tps, "end")
        newest = self._last(NEWEST, starts, ends)
        if not (fault := self._fault(newest, few=True)):
            return
        latest = min(time.time(), max(messages.timestamps.max() for messages in newest))
        onset = datetime.fromtimestamp(max(0, latest - limit.total_seconds()), UTC)
        before = {tp: min(at, ends[tp]) for tp, at in first_offsets(client, self._tps, onset).items()}
        if self._fault(self._last(EARLIER, starts, before)) and self._bad_throughout(starts, before, ends):
            raise self._stop(f"its messages have been bad for over {limit.total_seconds():g} s", fault)
        # A topic that was never good is no burst, if it is complete, or large, or has good fills under wrong keys.
        if self._stops or fault.reason == WRONG_KEY or sum(ends.values()) - sum(starts.values()) > BATCH:
            oldest = self._read(starts, {tp: min(ends[tp], starts[tp] + EARLIER) for tp in ends})
            if self._fault(oldest, few=bool(self._stops)) and self._bad_throughout(starts, starts, ends):
                raise self._stop("its oldest messages are as bad as its newest", fault)
        log.warning(
            "of the newest messages of %s, %s; setting them aside. If the settings are at fault, mend them and "
            "read the topic again under a new name",
            self._tps[0].topic,
            fault.sentence,
        )

    def _bad_throughout(self, starts: Offsets, since: Offsets, ends: Offsets) -> bool:
        cuts = ({tp: ends[tp] - (ends[tp] - since[tp]) * step // PROBES for tp in ends} for step in range(1, PROBES))
        return all(self._fault(sample, few=True) for cut in cuts if (sample := self._last(NEWEST, starts, cut)))

    def _fault(self, sample: list[Messages], few: bool = False) -> _Fault | None:
        """What is wrong, if most rows are rejected. Unless `few`, it takes many rows."""
        tally, decoder = Tally(), self._new_decoder()
        for messages in sample:
            tally.read(decoder.decode(messages), self._kind)
        try:
            tally.stop_if_mostly_rejected(at_end=few)
        except MonitorError as error:
            return _Fault(next(iter(tally.summary()["rejected_by_reason"])), str(error))
        return None

    def _stop(self, verdict: str, fault: _Fault) -> MonitorError:
        topic, (reason, sentence) = self._tps[0].topic, fault
        advice = "Mend the producer, or --format and the input settings, and start again"
        if reason == WRONG_KEY:
            advice = f"With several partitions, a topic must be keyed by agent: {rekeying_advice(topic)}"
        return MonitorError(f"topic {topic}: {verdict}. Of the newest, {sentence}. {advice}")

    def _last(self, count: int, starts: Offsets, ends: Offsets) -> list[Messages]:
        """About the last `count` messages before `ends`, by their time stamps: an idle partition has no say."""
        found = self._read({tp: max(starts[tp], ends[tp] - count) for tp in ends}, ends)
        if not found:
            return []
        cutoff = np.sort(np.concatenate([messages.timestamps for messages in found]))[-count:][0]
        return [m[int(np.argmax(m.timestamps >= cutoff)) :] for m in found if m.timestamps.max() >= cutoff]

    def _read(self, starts: Offsets, ends: Offsets) -> list[Messages]:
        with closing(Stream(self._client, starts, ends)) as stream:
            return list(stream.drain())
