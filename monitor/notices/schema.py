"""The table of notices, as written to `notices.jsonl` and the notices topic."""

import polars as pl

NOTICES = pl.Schema(
    {
        "id": pl.String(),  # The same for one event, whichever model or run tells of it.
        "kind": pl.String(),
        "agent": pl.String(),
        "time": pl.String(),  # ISO 8601, UTC: when it was known
        "onset": pl.String(),  # ISO 8601, UTC: when it began
        "severity": pl.String(),
        "summary": pl.String(),
        "related": pl.String(),  # the account that a successor resembles
        "instruments": pl.List(pl.String()),
        "muted": pl.Boolean(),
    }
)
