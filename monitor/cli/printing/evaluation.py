"""An evaluation's results as tables."""

from collections.abc import Sequence

import numpy as np

from monitor.behavior.indicators import INDICATORS
from monitor.cli.printing.agents import print_agents
from monitor.cli.printing.common import (
    MOST_ROWS,
    Row,
    counted,
    day_span,
    explain_abbreviations,
    number,
    percent,
    print_clusters,
    print_input,
    print_map_scores,
    say,
    shortened,
)
from monitor.ops.terminal import print_table

_CLUSTERS_A_TABLE = 9
_BAR, _PLOT_COLUMNS, _PLOT_LINES = 40, 76, 22


def print_evaluation(results: Row, agents: Sequence[str]) -> None:
    if "days" in results:
        _print_scope(results, "fills", "quotes")
    if "failure_rate" in results:
        _print_failure_rates(results["failure_rate"])
        _print_detection(results["detection"])
        if results["messages"]:
            _print_messages(results["messages"])
        _print_linking(results["linking"])
    if "clusters" in results:
        clusters = results["clusters"]
        print_clusters(clusters, {row["cluster"]: row["name"] for row in clusters["names"]})
        _print_elbow(clusters)
        _print_ratings(clusters, results["indicators"])
        _print_quartiles(clusters["quartiles"], results["indicators"])
        print_agents(results, agents)
        _print_tsne(results["tsne"])
    if "books" in results:
        _print_scope(results["books"], "books")
        print_map_scores("Book maps", results["books"]["instruments"])
    for note in results["notes"]:
        say(f"Note: {note}")


def _print_scope(part: Row, *kinds: str) -> None:
    days = part["days"]
    print_input(part["input"], *kinds)
    if days["scored"]:
        say(f"Scored on {day_span(days['scored'])}")
    if days["left_out"]:
        say(f"Not scored, as the model has seen them: {day_span(days['left_out'])}")
    if days.get("described", days["scored"]) != days["scored"]:
        say(f"Clusters and agents are described on {day_span(days['described'])}")
    say()


def _print_linking(linking: Row | None) -> None:
    if not linking:
        say("Look-alikes are not measured: too few agents have orders enough for two parts")
        return
    parts = {"all": "all", "short": "under 200 orders", "unseen_agents": "of agents not trained on"}
    shares = {
        "first": "found first",
        "among_five": "among five",
        "likely": "and likely",
        "strangers_likely": "strangers likely",
        "by_mean_embedding": "first by mean embedding",
    }
    print_table(
        f"Look-alikes: {counted(linking['agents'], 'agent')}, each cut {linking['cuts']} times into two parts",
        ["parts", "count", *shares.values()],
        [
            [parts[row["parts"]], f"{row['count']:,}", *(percent(row[name]) for name in shares)]
            for row in linking["rows"]
        ],
    )


def _print_failure_rates(scores: Row) -> None:
    encoders = scores["encoders"]
    if not encoders[0]["triplets"]:
        say(f"No failure rate: no window has a positive and a negative within {scores['horizon']}; raise --horizon")
        return
    print_table(
        f"Failure rate: {counted(scores['windows'], 'window')}, {counted(encoders[0]['triplets'], 'triplet')}, "
        f"horizon {scores['horizon']}",
        ["", "all triplets", "mean over agents", "its 95% interval"],
        [
            [row["name"], percent(row["overall"], 2), percent(row["mean_over_agents"], 2), _interval(row["interval"])]
            for row in encoders
        ],
    )
    by_agent = sorted(zip(*(row["agents"] for row in encoders), strict=True), key=lambda rows: -rows[0]["anchors"])
    print_table(
        shortened("Failure rate per agent", len(by_agent), "the busiest"),
        ["agent", "windows", *(row["name"] for row in encoders)],
        [
            [own[0]["agent"], f"{own[0]['anchors']:,}", *(percent(r["rate"]) for r in own)]
            for own in by_agent[:MOST_ROWS]
        ],
    )


def _interval(ends: Sequence[float | None]) -> str:
    return " to ".join(percent(end, 2) for end in ends)


def _print_detection(detection: Row) -> None:
    def caught(change: Row) -> str:
        shares = change["within_100_pct"], change["within_300_pct"]
        return " / ".join("-" if share is None else f"{share:.0f}" for share in shares)

    detectors = detection["detectors"]
    changes = zip(*(detector["changes"] for detector in detectors), strict=True)
    print_table(
        f"Detection, at a budget of {detection['budget']:g} alerts per 1,000 windows",
        ["", "cases", *(detector["name"] for detector in detectors)],
        [
            ["alerts per 1,000", "", *(f"{detector['alerts_per_1000']:.1f}" for detector in detectors)],
            ["alerts a day", "", *(f"{detector['alerts_a_day']:.1f}" for detector in detectors)],
            *([each[0]["change"], each[0]["cases"], *map(caught, each)] for each in changes),
        ],
    )
    say("For each planted change, the % with an alert within 100 / 300 changed orders; `nothing` plants none.")
    say("river's two detectors read windows, and are tuned to alert no more often. Earlier days count as history.")
    say()


def _print_messages(found: Row) -> None:
    alerts = f"{counted(found['alerts'], 'alert')} of {counted(found['alerted_agents'], 'agent')}"
    say(f"Messages alone raise {alerts} in {counted(found['events'], 'order event')}.")
    if found["changes"]:
        print_table(
            "Changes planted in messages",
            ["", "cases", "agents", f"alert within {found['deadline']} events"],
            [[row["change"], row["cases"], row["agents"], f"{row['caught_pct']:.0f}%"] for row in found["changes"]],
        )
        say("Cases of one agent overlap, so the number of agents says how far a share can be trusted.")
    say()


def _print_elbow(clusters: Row) -> None:
    def row(k: int, share: float) -> list[object]:
        marks = [word for word, at in (("elbow", clusters["elbow"]), ("used", clusters["count"])) if k == at]
        return [k, percent(share), "#" * round(_BAR * share), ", ".join(marks)]

    rows = [row(point["k"], point["unexplained"]) for point in clusters["curve"]]
    print_table("The elbow: variance that k clusters left unexplained in training", ["k", "variance", "", ""], rows)


def _print_ratings(clusters: Row, indicators: Sequence[str]) -> None:
    ratings = {(row["indicator"], row["cluster"]): row["rating"] for row in clusters["ratings"]}
    numbers = [row["cluster"] for row in clusters["sizes"]]
    for first in range(0, len(numbers), _CLUSTERS_A_TABLE):
        shown = numbers[first : first + _CLUSTERS_A_TABLE]
        rows = [[INDICATORS[name].label, *(ratings.get((name, n), "n/a") for n in shown)] for name in indicators]
        print_table("Ratings: + low, ++ middle, +++ high, blank none", ["cluster", *map(str, shown)], rows)
    explain_abbreviations(indicators)
    if absent := [indicator.label for name, indicator in INDICATORS.items() if name not in indicators]:
        say(f"This data cannot give: {', '.join(absent)}.")
        say()


def _print_quartiles(quartiles: Sequence[Row], indicators: Sequence[str]) -> None:
    rows = []
    for name in indicators:
        title = f"{INDICATORS[name].label} ({INDICATORS[name].unit})"
        for place, row in enumerate(row for row in quartiles if row["indicator"] == name):
            rows.append(["" if place else title, row["cluster"], *(number(row[q]) for q in ("q25", "median", "q75"))])
    print_table("Quartiles", ["indicator", "cluster", "25%", "median", "75%"], rows)


def _print_tsne(points: Sequence[Row]) -> None:
    """Each cell shows the cluster that has the most windows in it."""
    if not points:
        return
    cluster, x, y = (np.array([point[key] for point in points]) for key in ("cluster", "x", "y"))
    line, column = (
        np.interp(values, (values.min(), values.max()), (0, size - 1)).round().astype(int)
        for values, size in ((-y, _PLOT_LINES), (x, _PLOT_COLUMNS))
    )
    counts = np.zeros((_PLOT_LINES, _PLOT_COLUMNS, cluster.max() + 1), int)
    np.add.at(counts, (line, column, cluster), 1)
    symbols = np.array([np.base_repr(n, 36).lower() if n < 36 else "*" for n in range(counts.shape[2])])
    say(f"PCA then t-SNE of {counted(len(points), 'window')}, by cluster{' (a is 10)' if cluster.max() > 9 else ''}")
    for cells in np.where(counts.any(axis=2), symbols[counts.argmax(axis=2)], " "):
        say(("  " + "".join(cells)).rstrip())
    say()
