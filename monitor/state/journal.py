"""Rows that an agent finds by a key. A change is a new row, so only what is new has to be saved.

The rows whose keys share a bucket form a chain, newest first, as in zlib. A link is a row's number within its agent's
rows, from 1; 0 is none.
"""

from typing import Any

import numpy as np

from monitor.arrays import Array, compiled, inlined
from monitor.texts import scattered

LINKS = [("key", "u8"), ("previous", "u4"), ("replaces", "u4")]
"""The first fields of a row. The agent's own record has `heads`, with a link for each bucket, and `limit`."""
SHORTEST = 128  # rows, before any are dropped


@inlined
def key_of(one: Any, other: Any) -> Any:
    """Of two hashes or numbers, as uint64."""
    return one + other * np.uint64(0xBF58476D1CE4E5B9)


@inlined
def _bucket(agent: Any, key: Any) -> Any:
    return scattered(key) % np.uint64(len(agent.heads))


@inlined
def find(rows: Array, agent: Any, key: Any) -> int:
    """The link to the latest row with this key."""
    link = np.int64(agent.heads[_bucket(agent, key)])
    while link and rows[link - 1].key != key:
        link = np.int64(rows[link - 1].previous)
    return int(link)


@inlined
def enter(rows: Array, agent: Any, size: int, key: Any, replaces: int) -> Any:
    """Add a row after the first `size`, and give it back for its other fields to be set."""
    row, bucket = rows[size], _bucket(agent, key)
    row.key, row.previous, row.replaces = key, agent.heads[bucket], replaces
    agent.heads[bucket] = size + 1
    return row


@compiled
def latest(rows: Array) -> Array:
    """Whether no later row replaces each."""
    flags = np.ones(len(rows) + 1, np.bool_)
    for row in rows:
        flags[row.replaces] = False
    return flags[1:]


@inlined
def compact(rows: Array, agent: Any, kept: Array) -> int:
    """Returns the new size. The next time is due at twice that, so the cost for each row is constant."""
    agent.heads[:] = 0
    size = 0
    for at in range(len(kept)):
        if kept[at]:
            rows[size] = rows[at]
            enter(rows, agent, size, rows[size].key, 0)
            size += 1
    agent.limit = 2 * size
    return size


@inlined
def is_full(agent: Any, size: int) -> bool:
    return bool(size >= max(agent.limit, SHORTEST))
