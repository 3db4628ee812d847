"""An evaluation's tables of agents."""

from collections import defaultdict
from collections.abc import Sequence

from monitor.behavior.indicators import INDICATORS
from monitor.cli.printing.common import MOST_ROWS, Row, number, percent, say, shortened
from monitor.ops.terminal import print_table

# All eleven would not fit a terminal; the JSON has them.
_THROUGH_TIME = ("frequency", "trade_size", "spread", "queue_size", "direction")
_CLUSTERS_A_TABLE = 4


def print_agents(results: Row, wanted: Sequence[str]) -> None:
    tables = results["agents"]
    shares = defaultdict[str, list[Row]](list)
    for row in sorted(tables["shares"], key=lambda row: -row["windows"]):
        shares[row["agent"]].append(row)
    windows = {agent: sum(row["windows"] for row in rows) for agent, rows in shares.items()}
    busiest = sorted(shares, key=lambda agent: (-windows[agent], agent))
    print_table(
        shortened("Each agent's windows by cluster", len(busiest), "the busiest"),
        ["agent", "windows", "cluster: share"],
        [[agent, f"{windows[agent]:,}", _shares(shares[agent])] for agent in busiest[:MOST_ROWS]],
    )
    _print_passive_ratios(tables.get("passive_ratios"))
    if not wanted:
        wanted = [max(busiest, key=lambda agent: windows[agent] - shares[agent][0]["windows"])]
        say("The agent with the most windows outside its main cluster follows. --agent shows others, and --json all.")
        say()
    for agent in wanted:
        if agent in shares:
            _print_agent(agent, results)
        else:
            say(f"Agent {agent} has no window on these days.")


def _shares(rows: Sequence[Row]) -> str:
    return ", ".join(f"{row['cluster']}: {percent(row['share'], 0)}" for row in rows if row["share"] >= 0.005)


def _print_passive_ratios(ratios: Sequence[Row] | None) -> None:
    if ratios is None:
        say("No passive-to-aggressive ratios: the input has no passive fill.")
        say()
        return
    busiest = {
        row["agent"] for row in sorted(ratios, key=lambda row: -row["orders"] - row["passive_fills"])[:MOST_ROWS]
    }
    print_table(
        shortened("Passive to aggressive, all days", len(ratios), "the busiest"),
        ["agent", "passive fills", "aggressive orders", "ratio"],
        [
            [row["agent"], f"{row['passive_fills']:,}", f"{row['orders']:,}", number(row["ratio"])]
            for row in ratios
            if row["agent"] in busiest
        ],
    )


def _print_agent(agent: str, results: Row) -> None:
    def own(table: str) -> list[Row]:
        return [row for row in results["agents"][table] if row["agent"] == agent]

    cells = {
        (row["indicator"], row["cluster"]): f"{number(row['median'])} ({number(row['q25'])}-{number(row['q75'])})"
        for row in own("quartiles")
    }
    clusters = [row["cluster"] for row in own("shares")]
    for first in range(0, len(clusters), _CLUSTERS_A_TABLE):
        shown = clusters[first : first + _CLUSTERS_A_TABLE]
        rows = [[INDICATORS[name].label, *(cells.get((name, n)) for n in shown)] for name in results["indicators"]]
        print_table(f"Agent {agent}: median (quartiles) in each cluster", ["cluster", *map(str, shown)], rows)
    indicators = [name for name in _THROUGH_TIME if name in results["indicators"]]
    for period, table in (("hour", "by_time_of_day"), ("day", "by_day")):
        print_table(
            f"Agent {agent}: medians by {period} ({results['time_zone']})",
            [period, "cluster", "windows", *(INDICATORS[name].label for name in indicators)],
            [
                [row[period], row["cluster"], row["windows"], *(number(row[n]) for n in indicators)]
                for row in own(table)
            ],
        )
