"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NEVER_CHANGED = ("case_log", "case_findings", "case_runs")
_REFUSAL = "the record of a case is never changed"


def _columns(kind: Any, names: str, nullable: bool = False, primary_key: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable, primary_key=primary_key) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "case_queues",
        *_columns(sa.Text, "queue", primary_key=True),
        *_columns(sa.Text, "time_zone"),
        *_columns(sa.BigInteger, "changes read_until"),
        *_columns(sa.JSON, "positions"),
    )
    op.create_table(
        "cases",
        *_columns(sa.Text, "id", primary_key=True),
        *_columns(sa.Text, "queue agent status lead"),
        *_columns(sa.Text, "owner verdict", nullable=True),
        *_columns(sa.Integer, "severity findings"),
        *_columns(sa.Double, "priority"),
        *_columns(sa.BigInteger, "opened onset latest first_found last_found decided_until"),
        sa.Index("cases_of_agent", "agent", "queue"),
        sa.Index("cases_by_urgency", "queue", "status", "severity", "priority", "latest", "id"),
        sa.Index("cases_of_owner", "queue", "owner"),
    )
    op.create_table("case_runs", *_columns(sa.Text, "id", primary_key=True), *_columns(sa.JSON, "record"))
    op.create_table(
        "case_findings",
        *_columns(sa.Text, "id queue", primary_key=True),
        *_columns(sa.Text, "case_id run type"),
        *_columns(sa.BigInteger, "time"),
        *_columns(sa.JSON, "record"),
        sa.Index("findings_of_case", "case_id", "time"),
        sa.Index("findings_by_time", "type", "time"),
    )
    op.create_table(
        "case_labels",
        *_columns(sa.Text, "case_id name value", primary_key=True),
        *_columns(sa.Text, "queue"),
        sa.Index("labels_by_value", "name", "queue", "value", "case_id"),
    )
    op.create_table(
        "case_log",
        *_columns(sa.BigInteger().with_variant(sa.Integer, "sqlite"), "id", primary_key=True),
        *_columns(sa.Text, "queue agent who via action"),
        *_columns(sa.Text, "case_id text", nullable=True),
        *_columns(sa.BigInteger, "time"),
        *_columns(sa.JSON, "details"),
        sa.Index("log_of_case", "case_id"),
        sa.Index("log_by_action", "queue", "action", "id"),
    )
    op.create_table(
        "case_agents",
        *_columns(sa.Text, "queue agent", primary_key=True),
        *_columns(sa.Boolean, "watched"),
        *_columns(sa.Date, "muted_until", nullable=True),
    )
    op.create_table(
        "case_receivers",
        *_columns(sa.Text, "queue id", primary_key=True),
        *_columns(sa.BigInteger, "told", nullable=True),
        *_columns(sa.BigInteger, "busy_until"),
    )
    _forbid_changes()


def _forbid_changes() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in _NEVER_CHANGED:
            for event in ("UPDATE", "DELETE"):
                refuse = f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
                op.execute(f"CREATE TRIGGER {table}_no_{event} BEFORE {event} ON {table} {refuse}")
        return
    refuse = f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
    op.execute(f"CREATE FUNCTION case_refuse() RETURNS trigger LANGUAGE plpgsql AS {refuse}")
    for table in _NEVER_CHANGED:
        events = "UPDATE OR DELETE OR TRUNCATE"
        op.execute(f"CREATE TRIGGER never_changed BEFORE {events} ON {table} EXECUTE FUNCTION case_refuse()")
