from pathlib import Path
from typing import Annotated

from typer import Option

from monitor.cli.options import ConfigFile
from monitor.ops.terminal import out, printable, progress
from monitor.settings.config import load_config


def simulate(
    folder: Annotated[Path, Option("--out", help="The folder to write.")],
    agents: Annotated[int, Option(min=1, max=1_000_000, help="Agents, spread evenly over six kinds.")] = 30,
    days: Annotated[int, Option(min=1, max=10_000, help="Trading days.")] = 10,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same market.")] = 0,
    instruments: Annotated[int, Option(min=1, max=100_000, help="Instruments.")] = 3,
    orders_per_day: Annotated[int, Option(min=1, max=10_000_000, help="Orders a day of an average agent.")] = 1000,
    small_accounts: Annotated[
        bool, Option("--small-accounts", help="Short-lived accounts, and prices of many powers of ten.")
    ] = False,
    incidents: Annotated[
        bool,
        Option("--incidents", help="Also plant gathered flow, a silence, linked accounts, liquidations and a loss."),
    ] = False,
    order_events: Annotated[
        bool,
        Option("--order-events", help="Also write messages, and plant loops, a storm of rejects and stale quotes."),
    ] = False,
    config_file: ConfigFile = None,
) -> None:
    """Write a simulated market, with planted changes listed in truth.json."""
    from offline import simulator

    load_config(config_file)
    with progress() as bars:
        task = bars.add_task("Simulating", total=1)
        truth = simulator.simulate(
            folder,
            agents,
            days,
            seed,
            on_progress=lambda done: bars.update(task, completed=done),
            instruments=instruments,
            orders_per_day=orders_per_day,
            small_accounts=small_accounts,
            incidents="all" if incidents else (),
            order_events=order_events,
        )
    out.print(
        f"{truth['orders']:,} orders in {truth['fills']:,} fills; agents: {len(truth['agents']):,}; days: {days:,}."
    )
    out.print(f"Planted changes: {len(truth['changes']):,}, none before {truth['calm_until']}.")
    if incidents:
        out.print(f"Planted incidents: {', '.join(incident['kind'] for incident in truth['incidents'])}.")
    if order_events:
        faults = ", ".join(fault["kind"] for fault in truth["faults"]) or "none"
        out.print(f"{truth['messages']:,} messages. Planted faults: {faults}.")
    out.print(f"Wrote orders.parquet, quotes.parquet, books.parquet and truth.json to {printable(str(folder))}")
