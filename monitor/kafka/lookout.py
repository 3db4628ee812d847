"""Whether workers are keeping up with their input, as seen from outside."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from monitor.kafka.clients.protocol import Client
from monitor.kafka.messages import TopicPartition

LATE_SECONDS = 30  # Input that has waited this long is worth a warning.


class Finding(NamedTuple):
    warning: str = ""
    failing: bool = False
    """Results are missing, and not just possibly so."""


def look_out(client: Client, name: str, topic: str, limit: timedelta) -> Iterator[Finding]:
    """A finding each time that it is asked. `limit` is how long a pause may last before it counts."""
    patience = limit.total_seconds()
    tps = _partitions(client, topic)
    ends, manned = client.offsets(tps, "end"), time.monotonic()
    recent = any(offset >= 0 for offset in client.offsets(tps, datetime.now(UTC) - limit).values())
    moved = time.monotonic() if recent or not tps else -math.inf
    goals: dict[
        TopicPartition, tuple[int, float]
    ] = {}  # An end that the workers have yet to reach, and when it was seen.
    with closing(client.group(name)) as group:
        while True:
            tps = _partitions(client, topic)
            before, ends, now = ends, client.offsets(tps, "end"), time.monotonic()
            done = client.offsets(tps, "earliest") | {tp: at.offset for tp, at in group.committed(tps).items()}
            goals = {tp: goal for tp, goal in goals.items() if tp in done and done[tp] < goal[0]}
            goals = {tp: (end, now) for tp, end in ends.items() if done[tp] < end} | goals
            waited = now - min((since for _, since in goals.values()), default=now)
            unread = f"about {sum(ends[tp] - done[tp] for tp in goals):,} messages of {topic} are unread"
            moved = now if ends != before or not tps else moved
            if not client.members(name):
                warning = f"No worker named {name} is running, so nothing is being watched" + f": {unread}" * bool(
                    goals
                )
                yield Finding(warning, bool(goals) or now - manned > patience)
                continue
            manned = now
            if waited > min(LATE_SECONDS, patience):
                yield Finding(f"The workers are at least {_lasting(waited)} behind: {unread}", waited > patience)
            elif now - moved > patience:
                yield Finding(
                    f"No input has come on {topic} for over {_lasting(patience if math.isinf(moved) else now - moved)}"
                )
            else:
                yield Finding()


def _partitions(client: Client, topic: str) -> list[TopicPartition]:
    """None where only the workers' name is known, and their topic has another."""
    return [TopicPartition(topic, number) for number in range(client.partitions(topic))]


def _lasting(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds // 60:,.0f} minutes"
