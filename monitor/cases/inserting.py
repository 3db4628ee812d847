"""Adding many rows at once, in either database."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

_MANY = 500
_HAS_DOUBLED = sa.text(
    "SELECT pg_relation_size(oid) / current_setting('block_size')::int > 2 * relpages FROM pg_class "
    "WHERE oid = to_regclass(:name)"
)


def insert(db: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """In order. All rows have the same keys."""
    if rows and db.dialect.name == "sqlite":
        db.execute(table.insert(), rows)
    elif rows:  # psycopg would send a statement for each row.
        adapters = {name: table.c[name].type.dialect_impl(db.dialect).bind_processor(db.dialect) for name in rows[0]}
        cursor: Any = db.connection.cursor()
        with cursor, cursor.copy(f"COPY {table.name} ({', '.join(adapters)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row([adapt(row[name]) if adapt else row[name] for name, adapt in adapters.items()])
        # PostgreSQL's own count comes up to a minute later, and until then a query can take ten times as long.
        if len(rows) >= _MANY and db.scalar(_HAS_DOUBLED, {"name": table.name}):
            db.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.name}")
