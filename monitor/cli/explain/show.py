"""An agent or an alert, in the terminal."""

from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from monitor.alerts.schema import ALERTS
from monitor.alerts.wording import number
from monitor.analysis.bursts import went_back
from monitor.analysis.profile import regimes, usual_behaviour, windows_of
from monitor.behavior.indicators import MEASURES
from monitor.cli.explain.dealings import minute, show_dealings
from monitor.cli.explain.leads import heading, show_look_alikes, show_notices
from monitor.cli.explain.messages import show_messages
from monitor.cli.explain.source import Source
from monitor.cli.printing.common import explain_abbreviations
from monitor.errors import MonitorError
from monitor.ops.terminal import out, print_table, printable

_IN_FULL = 3  # The latest alerts, whose instruments and counterparties an agent's story shows.


def show_agent(agent: str, source: Source) -> None:
    windows, zone = windows_of(agent, source.windows()), ZoneInfo(source.config.time_zone)
    alerts, notices = source.alerts.filter(agent=agent).sort("time"), source.notices_about(agent)
    messages = source.message_windows(agent)
    if len(windows):
        _show_history(agent, windows, alerts, source)
    elif len(messages) and source.agents is None:
        out.print(printable(f"Agent {agent} has no window of orders in these results.") + "\n")
    else:
        _show_quiet(agent, source, sends=len(messages) > 0)
    if len(messages):
        show_messages(messages, zone)
    if len(notices):
        show_notices(notices, zone)
    if len(alerts):
        _show_alerts(alerts, windows, source)
    else:
        out.print("It has no alert of a change in behaviour.\n" if len(notices) else "No alerts.\n")
    show_look_alikes(agent, source.survey().look_alikes, "successor" in notices["kind"])


def _show_history(agent: str, windows: pl.DataFrame, alerts: pl.DataFrame, source: Source) -> None:
    zone = ZoneInfo(source.config.time_zone)
    status = f"watched, latest drift {windows['drift'][-1]:.2f}" if windows["watched"][-1] else "still warming up"
    period = f"{minute(windows['start_time'][0], zone)} to {minute(windows['end_time'][-1], zone)} ({zone})"
    out.print(printable(f"Agent {agent}: {len(windows):,} windows from {period}; {status}.") + "\n")
    _show_usual(windows, source)
    print_table(
        "Regimes",
        ["from", "alert", "windows", "main cluster", "a minute", "size", "buys"],
        [
            (
                *(minute(row["start"], zone), row["began_with"], f"{row['windows']:,}"),
                f"{_cluster(row['cluster'], source)} ({row['share']:.0%})",
                *(number(row["frequency"]), number(row["trade_size"]), f"{row['buy_share']:.0%}"),
            )
            for row in regimes(windows, alerts).iter_rows(named=True)
        ],
    )


def show_alert(alert: dict[str, Any], source: Source) -> None:
    windows = windows_of(alert["agent"], source.windows())
    zone = ZoneInfo(source.config.time_zone)
    out.print(_told(alert, windows, zone) + "\n")
    fields = {name: value for name, value in alert.items() if name != "summary" and not ALERTS[name].is_nested()}
    fields["instruments"] = ", ".join(alert["instruments"]) or None
    print_table("Alert", ["field", "value"], [field for field in fields.items() if field[1] is not None])
    moved = [(i["label"], number(i["before"]), number(i["after"]), i["unit"]) for i in alert["indicators"]]
    print_table("What moved most", ["indicator", "before", "after", "unit"], moved)
    show_dealings(alert, source.alerts, zone)


def _show_alerts(alerts: pl.DataFrame, windows: pl.DataFrame, source: Source) -> None:
    zone = ZoneInfo(source.config.time_zone)
    out.print("Alerts")
    for alert in alerts.iter_rows(named=True):
        out.print(heading(alert, zone))
        out.print(f"    {_told(alert, windows, zone)}")
    out.print()
    for alert in alerts.tail(_IN_FULL).iter_rows(named=True):
        if alert["by_instrument"] or alert["by_counterparty"] or alert["instruments"]:
            out.print(printable(f"Around alert {alert['id']} of {minute(alert['time'], zone)}:") + "\n")
            show_dealings(alert, source.alerts, zone)
    if len(alerts) > _IN_FULL:
        out.print("`monitor explain ID` shows the same for an earlier alert.\n")


def _told(alert: dict[str, Any], windows: pl.DataFrame, zone: ZoneInfo) -> str:
    back = went_back(alert, windows)
    since = (
        f" Later windows show a burst: it was back to its earlier behaviour by {minute(back, zone)}." if back else ""
    )
    return printable(alert["summary"]) + since


def _show_usual(windows: pl.DataFrame, source: Source) -> None:
    usual = list(usual_behaviour(windows))
    print_table(
        "Usual behaviour",
        ["indicator", "median", "middle half", "lately", "unit"],
        [
            (MEASURES[name].label, number(middle), f"{number(low)} to {number(high)}", number(now), MEASURES[name].unit)
            for name, low, middle, high, now in usual
        ],
    )
    explain_abbreviations(name for name, *_ in usual)
    clusters = windows["cluster"].value_counts().sort("count", "cluster", descending=[True, False]).head(3)
    shares = [f"{_cluster(cluster, source)} ({count / len(windows):.0%})" for cluster, count in clusters.rows()]
    out.print(printable(f"Main clusters: {'; '.join(shares)}") + "\n")


def _show_quiet(agent: str, source: Source, sends: bool) -> None:
    known = pl.DataFrame() if source.agents is None else source.agents.filter(agent=agent)
    if known.is_empty() and agent in source.names():
        out.print(printable(f"Agent {agent} has no window in these results.") + "\n")
        return
    if source.agents is None:
        raise MonitorError(f"no window or alert of {agent} in the output topics: it is unknown, or too quiet to judge")
    if known.is_empty():
        busiest = ", ".join(source.agents.sort("orders", descending=True)["agent"].head(3))
        raise MonitorError(f"no agent or alert {agent} in this replay; agents.parquet lists the agents ({busiest}...)")
    totals = known.row(0, named=True)
    counts = f"{totals['orders']:,} {'traded ' * sends}orders and {totals['passive_fills']:,} passive fills"
    status = {"watched": "it is watched", "warming_up": "it is warming up", "too_quiet": "too quiet to judge"}
    out.print(printable(f"Agent {agent} has {counts}, but no window in this replay: {status[totals['status']]}."))
    out.print()


def _cluster(cluster: int, source: Source) -> str:
    return source.cluster_names[cluster] if cluster < len(source.cluster_names) else f"cluster {cluster}"
