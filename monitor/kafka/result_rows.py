"""Messages of the output topics as frames, without those that no worker wrote."""

from collections.abc import Callable, Sequence
from typing import get_args

import polars as pl

from monitor.agent_names import respelled
from monitor.alerts.schema import ALERTS, SEVERITIES
from monitor.behavior.indicators import MEASURES
from monitor.behavior.sessions import ACTIVITY, NO_ACTIVITY
from monitor.books.market import NEURONS
from monitor.events import EARLIEST, LATEST, REJECTED
from monitor.evidence.messages.windows import COUNTS, LENGTH, MESSAGE_WINDOWS
from monitor.formats.limits import MAX_NAME_BYTES
from monitor.notices import Kind as NoticeKind
from monitor.notices.schema import NOTICES

_NUMBERS = ("cluster", "neuron", "distance", "drift", "depth", "imbalance", *MEASURES)
_MOST_NUMBERED = 100_000  # Clusters or neurons: pages size their tables by the highest number.


def rows_of(suffix: str, lines: Sequence[bytes]) -> pl.DataFrame:
    """A batch with a stray message is halved until that is found, so a clean one costs a single pass."""
    if not lines:
        return _EMPTY[suffix]
    try:
        rows = _PARSERS[suffix](b"\n".join(lines))
        if len(rows) == len(lines):  # Release 0.1.0 wrote agents as their input spelled them.
            return rows.with_columns(respelled(rows["agent"])) if "agent" in rows else rows
    except pl.exceptions.PolarsError, ValueError:
        pass
    if len(lines) == 1:
        return _EMPTY[suffix]
    halves = [rows_of(suffix, half) for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :])]
    if len(found := [half for half in halves if len(half)]) < 2:
        return (found or halves)[0]
    return _with_array(pl.concat([_with_list(half) for half in found], how="diagonal_relaxed"))


def _alerts(text: bytes) -> pl.DataFrame:
    rows, moved = pl.read_ndjson(text, schema=ALERTS), pl.element().struct
    return _checked(
        rows,
        ("id", "kind", "agent", "time", "onset", "summary", "indicators", "instruments", "muted"),
        *_FIT_FOR_A_CASE,
        pl.col("model_id").fill_null("").str.len_bytes() <= MAX_NAME_BYTES,
        pl.col("indicators")
        .list.eval(moved.field("label").is_not_null() & moved.field("unit").is_not_null())
        .list.all(),
        pl.col("gathered", "by_instrument", "by_counterparty")
        .list.eval(pl.element().is_not_null())
        .list.all()
        .fill_null(True),
        _is_a_time(_as_time(pl.col("before_start", "before_end"))).fill_null(True),
    )


def _notices(text: bytes) -> pl.DataFrame:
    return _checked(
        pl.read_ndjson(text, schema=NOTICES),
        [name for name in NOTICES if name != "related"],
        pl.col("kind").is_in(get_args(NoticeKind)),
        *_FIT_FOR_A_CASE,
    )


def _windows(text: bytes) -> pl.DataFrame:
    rows = _typed(text).cast({"embedding": pl.List(pl.Float32), "distance": pl.Float32, "drift": pl.Float32})
    needed = "agent", "start_time", "end_time", "cluster", "embedding", "watched", "unfamiliar"
    return _with_array(_checked(rows, needed, pl.col("embedding").list.len() > 0))


def _message_windows(text: bytes) -> pl.DataFrame:
    times = "start_time", "end_time"
    rows = pl.read_ndjson(text, schema={**MESSAGE_WINDOWS, **dict.fromkeys(times, pl.String)})
    rows = rows.with_columns(_as_time(pl.col(times)))
    return _checked(rows, ("agent", *times, *COUNTS), _is_a_time(pl.col(times)), pl.col(COUNTS).is_between(0, LENGTH))


def _activity(text: bytes) -> pl.DataFrame:
    rows = pl.read_ndjson(text, schema=ACTIVITY)
    return _checked(rows, ("agent", "instrument", "day", *COUNTS), pl.col(COUNTS) >= 0, _is_a_time(pl.col("day")))


def _typed(text: bytes) -> pl.DataFrame:
    """JSON has no types for times, short numbers or missing values: give back those that the engine used."""
    rows = pl.read_ndjson(text, infer_schema_length=None)
    types: dict[str, pl.DataType] = {name: pl.Float64() for name, dtype in rows.schema.items() if dtype == pl.Null}
    types |= {name: pl.Float64() for name in _NUMBERS if name in rows and not rows[name].dtype.is_numeric()}
    types |= {name: pl.Int32() for name in ("cluster", "neuron") if name in rows}
    types |= {name: pl.String() for name in ("agent", "instrument") if name in rows}
    types |= {name: pl.Boolean() for name in ("watched", "unfamiliar") if name in rows}
    times, numbers = pl.col("^(start_|end_)?time$"), pl.col("^(cluster|neuron)$").fill_null(0)
    rows = rows.cast(pl.Schema(types)).with_columns(_as_time(times))
    return _checked(rows, (), _is_a_time(times), numbers.is_between(0, _MOST_NUMBERED))


def _checked(rows: pl.DataFrame, needed: Sequence[str], *conditions: pl.Expr) -> pl.DataFrame:
    """Only the rows that have the needed values, and meet the conditions."""
    return rows.drop_nulls(needed).filter(pl.all_horizontal(True, *conditions))


def _as_time(text: pl.Expr) -> pl.Expr:
    return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="ns", time_zone="UTC")


def _is_a_time(time: pl.Expr) -> pl.Expr:
    return time.dt.epoch("ns").is_between(EARLIEST, LATEST)


def _with_list(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("^embedding$").arr.to_list())


def _with_array(rows: pl.DataFrame) -> pl.DataFrame:
    """A change of model may change the embeddings' length, so shorter ones are padded."""
    if "embedding" not in rows:
        return rows
    lengths = rows["embedding"].list.len()
    width = int(lengths.to_numpy().max(initial=1))
    if lengths.n_unique() > 1:
        padded = pl.col("embedding").list.gather(list(range(width)), null_on_oob=True)
        rows = rows.with_columns(padded.list.eval(pl.element().fill_null(0)))
    return rows.cast({"embedding": pl.Array(pl.Float32, width)})


_FIT_FOR_A_CASE = (
    pl.col("severity").is_in(SEVERITIES),
    pl.col("id", "kind", "agent").str.len_bytes() <= MAX_NAME_BYTES,
    pl.col("instruments").list.eval(pl.element().str.len_bytes() <= MAX_NAME_BYTES).list.all(),
    _is_a_time(_as_time(pl.col("time", "onset"))),
)
_PARSERS: dict[str, Callable[[bytes], pl.DataFrame]] = {
    "windows": _windows,
    "message_windows": _message_windows,
    "activity": _activity,
    "alerts": _alerts,
    "notices": _notices,
    "neurons": lambda text: _checked(
        _typed(text).select(NEURONS.names()), ("time", "instrument", "neuron", "unfamiliar")
    ),
    "rejected": lambda text: _checked(pl.read_ndjson(text, schema=REJECTED), ("where", "reason", "why")),
}
_EMPTY = {
    "windows": pl.DataFrame(),
    "message_windows": MESSAGE_WINDOWS.to_frame(),
    "activity": NO_ACTIVITY,
    "alerts": ALERTS.to_frame(),
    "notices": NOTICES.to_frame(),
    "neurons": pl.DataFrame(),
    "rejected": REJECTED.to_frame(),
}
