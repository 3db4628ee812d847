"""The store's tables as they are today. `monitor/migrations/cases` makes them. Times are nanoseconds, UTC."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


def _column(name: str, kind: Any = sa.Text, nullable: bool = False, primary_key: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable, primary_key=primary_key)


queues = sa.Table(
    "case_queues",
    metadata,
    _column("queue", primary_key=True),
    _column("time_zone"),  # the market's
    _column("changes", sa.BigInteger),  # counts transactions
    _column("read_until", sa.BigInteger),  # the market time up to which all alerts are filed; 0 where unknown
    _column("positions", sa.JSON),  # how far each source was read
)
cases = sa.Table(
    "cases",
    metadata,
    _column("id", primary_key=True),
    _column("queue"),
    _column("agent"),
    _column("status"),
    _column("owner", nullable=True),
    _column("verdict", nullable=True),
    _column("lead"),  # its most urgent finding, whose severity and priority it has
    _column("severity", sa.Integer),  # an index into SEVERITIES
    _column("priority", sa.Double),
    _column("findings", sa.Integer),
    _column("opened", sa.BigInteger),  # by the wall clock; the rest are market time
    _column("onset", sa.BigInteger),
    _column("latest", sa.BigInteger),
    _column("first_found", sa.BigInteger),  # These two bound all of its findings, even those after its closing.
    _column("last_found", sa.BigInteger),
    _column("decided_until", sa.BigInteger),  # how far the data reached when it was closed
    sa.Index("cases_of_agent", "agent", "queue"),
    # With all that the queue is sorted by, so that only the rows that it shows are read.
    sa.Index("cases_by_urgency", "queue", "status", "severity", "priority", "latest", "id"),
    sa.Index("cases_of_owner", "queue", "owner"),
)
# What cases are filtered and counted by: the kinds, instruments and models of their findings, and the
# agents of a market-wide case.
labels = sa.Table(
    "case_labels",
    metadata,
    *(_column(name, primary_key=True) for name in ("case_id", "name", "value")),
    _column("queue"),
    sa.Index("labels_by_value", "name", "queue", "value", "case_id"),
)
agents = sa.Table(
    "case_agents",
    metadata,
    _column("queue", primary_key=True),
    _column("agent", primary_key=True),
    _column("watched", sa.Boolean),
    _column("muted_until", sa.Date, nullable=True),
)
receivers = sa.Table(
    "case_receivers",
    metadata,
    _column("queue", primary_key=True),
    _column("id", primary_key=True),
    _column("told", sa.BigInteger, nullable=True),  # the last entry of the log that it has been told of
    _column("busy_until", sa.BigInteger),  # while one process sends to it, no other does
)

# Rows of the next three are only ever added. The database refuses anything else.
findings = sa.Table(
    "case_findings",
    metadata,
    _column("id", primary_key=True),  # First, or PostgreSQL may look for an id by reading the whole queue.
    _column("queue", primary_key=True),
    _column("case_id"),
    _column("run"),
    _column("type"),  # "alert" or "notice"
    _column("time", sa.BigInteger),
    _column("record", sa.JSON),
    sa.Index("findings_of_case", "case_id", "time"),
    sa.Index("findings_by_time", "type", "time"),
)
runs = sa.Table("case_runs", metadata, _column("id", primary_key=True), _column("record", sa.JSON))
log = sa.Table(
    "case_log",
    metadata,
    _column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    _column("queue"),
    _column("case_id", nullable=True),  # null for what is done to an agent outside any case
    _column("agent"),
    _column("time", sa.BigInteger),
    _column("who"),
    _column("via"),
    _column("action"),
    _column("text", nullable=True),
    _column("details", sa.JSON),
    sa.Index("log_of_case", "case_id"),
    sa.Index("log_by_action", "queue", "action", "id"),
)
