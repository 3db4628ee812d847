"""Copying a queue from its SQLite file into a team's database."""

import sqlalchemy as sa

from monitor.cases import tables
from monitor.cases.inserting import insert

_BATCH = 5000


def copy_queue(source: sa.Connection, target: sa.Connection, queue: str) -> None:
    """The source holds one queue, which gets this name. Receivers start anew, with a digest of what is open."""
    for table in tables.metadata.sorted_tables:
        if table is tables.receivers:
            continue
        # The log keeps its order, and gets new numbers among those of other queues.
        columns = [column for column in table.c if column is not tables.log.c.id]
        renamed = {"queue": queue} if "queue" in table.c else {}
        query = sa.select(*columns).order_by(*table.primary_key)
        for rows in source.execute(query).mappings().partitions(_BATCH):
            insert(target, table, [dict(row) | renamed for row in rows])
