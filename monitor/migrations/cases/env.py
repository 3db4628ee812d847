"""Alembic runs this file to apply the revisions."""

from alembic import context

from monitor.migrations.cases import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
