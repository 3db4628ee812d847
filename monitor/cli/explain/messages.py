"""An agent's messages, in the terminal."""

from zoneinfo import ZoneInfo

import polars as pl

from monitor.alerts.wording import number
from monitor.cli.explain.dealings import minute
from monitor.evidence.messages.windows import COUNTS, LENGTH, MESSAGE_MEASURES, measured
from monitor.ops.terminal import out, print_table

_LATELY = 20  # windows: enough that a close is not all of them


def show_messages(windows: pl.DataFrame, zone: ZoneInfo) -> None:
    """`windows` are the agent's message windows, in order."""
    table, rows = measured(windows), []
    for name, measure in MESSAGE_MEASURES.items():
        if table[name].count():
            low, middle, high = (_text(table[name].quantile(q, "linear"), measure.unit) for q in (0.25, 0.5, 0.75))
            lately = _text(table[name].tail(_LATELY).quantile(0.5, "linear"), measure.unit)
            rows.append((measure.label, middle, f"{low} to {high}", lately, measure.unit))
    period = f"{minute(windows['start_time'][0], zone)} to {minute(windows['end_time'][-1], zone)}"
    title = f"Messages: {len(windows):,} windows of {LENGTH} order events, {period}"
    print_table(title, ["measure", "median", "middle half", "lately", "unit"], rows)
    totals = ", ".join(f"{windows[name].sum():,} {name}" for name in (*COUNTS[1:], COUNTS[0]))
    out.print(f"In those windows: {totals}.\n")


def _text(value: float | None, unit: str) -> str:
    return "-" if value is None else f"{value:.0%}" if unit.startswith("share") else number(value)
