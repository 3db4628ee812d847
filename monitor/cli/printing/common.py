"""Numbers as text, and the tables that both commands print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from monitor.analysis.clusters import MEANINGS
from monitor.behavior.indicators import MEASURES
from monitor.ops.terminal import out, print_table, printable

Row = Mapping[str, Any]
MOST_ROWS = 30


def say(line: str = "") -> None:
    out.print(printable(line))


def percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def number(value: float | None) -> str:
    """Three significant digits, or a whole number."""
    return "" if value is None else f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day_span(days: Sequence[str]) -> str:
    dates = ", ".join(days) if len(days) <= 3 else f"{days[0]} to {days[-1]}"
    return f"{counted(len(days), 'day')} ({dates})"


def shortened(title: str, rows: int, which: str) -> str:
    return title if rows <= MOST_ROWS else f"{title} ({which} {MOST_ROWS} of {rows:,})"


def explain_abbreviations(measures: Iterable[str]) -> None:
    for name in filter(MEANINGS.get, measures):
        say(f"{MEASURES[name].label} is the {MEANINGS[name]}.")


def print_input(summary: Row, *kinds: str) -> None:
    """A line for each of these kinds of input that was read, which accounts for every row."""
    from monitor.replay.summary import message_lines

    inputs = {kind: counts for kind, counts in summary["inputs"].items() if kind in kinds}
    for kind, counts in inputs.items():
        fates = {name: counts[name] for name in ("used", "passive", "duplicates") if counts[name]}
        for fate, causes in (("skipped", "skipped_by_rule"), ("rejected", "rejected_by_reason")):
            fates |= {f"{fate} ({cause.replace('_', ' ')})": rows for cause, rows in counts[causes].items()}
        say(
            f"Read {counted(counts['rows'], 'row')} of {kind}: "
            + ", ".join(f"{n:,} {fate}" for fate, n in fates.items())
        )
    for line in message_lines(summary) if "fills" in inputs else ():
        say(line)
    if any(counts["rejected"] for counts in inputs.values()):
        say("`monitor check` shows where and why rows are rejected")


def print_clusters(clusters: Row, names: Mapping[int, str]) -> None:
    sizes = {row["cluster"]: row for row in clusters["sizes"]}
    chosen = f"chosen by {clusters['chosen_by']}"
    if clusters["count"] != clusters["elbow"]:
        chosen += f"; the elbow is at {clusters['elbow']}"
    rows = []
    for cluster, name in names.items():
        size = sizes.get(cluster, {"windows": 0, "share": 0, "agents": 0})
        rows.append([cluster, name, f"{size['windows']:,}", percent(size["share"], 0), f"{size['agents']:,}"])
    print_table(f"{counted(len(names), 'cluster')}, {chosen}", ["cluster", "name", "windows", "share", "agents"], rows)


def print_map_scores(title: str, instruments: Mapping[str, Row]) -> None:
    rows = [
        [
            name or "(unnamed)",
            f"{score['books']:,}",
            *(
                "" if score[key] is None else f"{score[key]:.3f}"
                for key in ("unexplained_variance", "topographic_error")
            ),
            percent(score["unfamiliar_share"]),
            score["neurons_used"],
        ]
        for name, score in list(instruments.items())[:MOST_ROWS]
    ]
    header = ["instrument", "books", "unexplained variance", "topographic error", "unfamiliar", "neurons used"]
    print_table(shortened(title, len(instruments), "the busiest"), header, rows)
