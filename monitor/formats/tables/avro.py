"""Avro container files. fastavro unpacks their blocks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro
import numpy as np

from monitor.errors import MonitorError
from monitor.formats.binary.avro import Reader
from monitor.formats.parsing.spans import Spans


def read(name: str, path: Path, most: int) -> Iterator[tuple[int, Spans]]:
    """A file's records as JSON, at most so many at once, each time with the number of the first."""
    try:
        with path.open("rb") as file:
            blocks, number = fastavro.block_reader(file), 1
            reader = Reader(blocks.metadata["avro.schema"], (), lambda _: True)
            for bodies, counts in _gathered(blocks, most):
                records = reader(Spans.of(bodies), np.array(counts))
                if len(damaged := np.flatnonzero(records.starts == records.ends)):
                    raise ValueError(f"record {number + damaged[0]} does not fit the file's schema, or its block")
                for first in range(0, len(records), most):
                    yield number + first, records[first : first + most]
                number += len(records)
    except Exception as error:  # Damaged bytes fail in whatever way the part being read does.
        raise MonitorError(f"{name}: cannot be read as Avro: {str(error) or type(error).__name__}") from None


def _gathered(blocks: Any, most: int) -> Iterator[tuple[list[bytes], list[int]]]:
    """The bytes of some blocks, and how many records each has."""
    bodies, counts, total = list[bytes](), list[int](), 0
    for block in blocks:
        body, count = block.bytes_.getvalue(), block.num_records
        if not bool(body) <= count <= len(body):
            raise ValueError(f"a block of {len(body)} bytes claims {count} records")
        if total and total + count > most:
            yield bodies, counts
            bodies, counts, total = [], [], 0
        bodies.append(body)
        counts.append(count)
        total += count
    if total:
        yield bodies, counts
