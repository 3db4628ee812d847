"""An agent's notices and look-alikes, in the terminal."""

from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from monitor.analysis.linking import FEWEST_AGENTS
from monitor.cli.explain.dealings import minute
from monitor.ops.terminal import out, print_table, printable


def heading(finding: dict[str, Any], zone: ZoneInfo) -> str:
    """Of an alert or a notice."""
    tags = ", ".join([finding["kind"], finding["severity"], *["muted"] * finding["muted"]])
    return printable(f"  {finding['id']}  {minute(finding['time'], zone)}  {tags}")


def show_notices(notices: pl.DataFrame, zone: ZoneInfo) -> None:
    out.print("Notices")
    for notice in notices.iter_rows(named=True):
        out.print(heading(notice, zone))
        out.print(printable(f"    {notice['summary']}"))
    out.print()


def show_look_alikes(agent: str, links: pl.DataFrame | None, in_succession: bool) -> None:
    if links is None:
        out.print("Look-alikes are not known for these results.")
        return
    own = links.filter(agent=agent).sort("rank")
    if own.is_empty():
        out.print("No look-alikes: it has too few orders to compare, or nobody else has enough.")
        return
    rows = [
        (name, f"{strength:.3f}", "likely" * likely, "; ".join(reasons))
        for name, strength, likely, reasons in own["look_alike", "strength", "likely", "reasons"].rows()
    ]
    print_table("Look-alikes", ["agent", "strength", "match", "alike in"], rows)
    if in_succession and not own["likely"].any():
        out.print("No likely match by behaviour alone. The successor notice also weighs which accounts had stopped,")
        out.print("or been escalated, when the new one began.")
    elif not own["likely"].any():
        few = links["agent"].n_unique() < FEWEST_AGENTS
        out.print("No likely match." + f" Among fewer than {FEWEST_AGENTS} agents, no link has any strength." * few)
    out.print("Strength is the share of strangers whose best match is weaker. It is not a probability.")
    out.print("A link is a lead, not proof.")
