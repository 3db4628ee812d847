"""Formats of the case store, as Alembic revisions in `versions/`. Unlike the others, it is upgraded in place."""

from pathlib import Path

from sqlalchemy import Connection

FORMAT = 1  # The last revision.
VERSION_TABLE = "case_format"


def upgrade(connection: Connection) -> None:
    """Runs in the caller's transaction, so a store is upgraded wholly or not at all."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
