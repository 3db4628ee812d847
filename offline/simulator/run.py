"""Runs a scenario a stretch of time after another, and writes its files in bounded memory."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from monitor.events import SECOND, as_datetime
from monitor.formats.tables.parquet_writer import ParquetFile
from offline.simulator.agents import Population
from offline.simulator.incidents import Incidents
from offline.simulator.order_events import OrderEvents
from offline.simulator.scenario import SESSION, STEPS_A_DAY, Change, Scenario, on_step, time_of
from offline.simulator.sides import Sides
from offline.simulator.trading import Trading
from offline.simulator.venue import Venue

TRUTH_VERSION = 1
_TABLES = ("orders", "quotes", "books")
_ROWS_AT_ONCE = 100_000


def simulate(
    folder: Path,
    agents: int = Scenario.agents,
    days: int = Scenario.days,
    seed: int = Scenario.seed,
    on_progress: Callable[[float], None] | None = None,
    **scenario_fields: Any,
) -> dict[str, Any]:
    """Write orders.parquet, quotes.parquet, books.parquet and truth.json, and return the truth."""
    scenario = Scenario(agents, days, seed, **scenario_fields)
    cast_rng, venue_rng, trading_rng, sides_rng, incidents_rng, events_rng = np.random.default_rng(seed).spawn(6)
    population, venue = Population(scenario, cast_rng), Venue(scenario, venue_rng)
    trading = Trading(population, scenario.instruments, scenario.small_accounts, trading_rng)
    incidents = Incidents(scenario, population, incidents_rng)
    events = OrderEvents(scenario, population, incidents.busy, events_rng) if scenario.order_events else None
    sides, counts = Sides(population.names, venue.names, sides_rng), {"orders": 0, "fills": 0}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "truth.json").unlink(missing_ok=True)  # Written last, it marks a complete simulation.
    with ExitStack() as stack:
        paths = [folder / f"{name}.parquet" for name in _TABLES]
        files = [stack.enter_context(closing(ParquetFile(path, _ROWS_AT_ONCE, compression="zstd"))) for path in paths]
        for day, length in _stretches(scenario, population):
            if day % 1 == 0:
                population.start_day(cast_rng)
            shocked = scenario.shock_day is not None and day >= on_step(scenario.shock_day)
            tape = venue.advance(time_of(day), length, shocked)
            bustle = 1 + 0.2 * math.cos(2 * math.pi * day)  # Busiest at the open and the close.
            trades = incidents.plant(trading.trades(population.traits(day), tape, length, bustle), day, tape, length)
            fills = incidents.with_pnl(sides.fills(trades), day)
            counts["orders"] += trades["order_id"].n_unique()
            counts["fills"] += len(fills)
            rows = sides.named(events.around(fills, day, tape, length) if events else fills)
            for file, table in zip(files, (rows, venue.quotes(tape), venue.books(tape)), strict=True):
                file.add(venue.in_units(table).with_columns(as_datetime(pl.col("time"))))
            if on_progress:
                on_progress(day / days)
    counts |= {"messages": files[0].rows - counts["fills"], "quotes": files[1].rows, "books": files[2].rows}
    truth = {"version": TRUTH_VERSION, "seed": seed, **counts, **_truth(scenario, population, incidents, events)}
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")
    return truth


def _stretches(scenario: Scenario, population: Population) -> Iterator[tuple[float, int]]:
    """Starts in trading days and lengths in nanoseconds: half hours, halved until their orders fit in memory."""
    count = STEPS_A_DAY
    while population.most_orders_a_day / count > _ROWS_AT_ONCE:
        count *= 2
    return ((i / count, SESSION // count) for i in range(scenario.days * count))


def _truth(
    scenario: Scenario, population: Population, incidents: Incidents, events: OrderEvents | None
) -> dict[str, Any]:
    names, planted = population.names, sorted(incidents.planted, key=lambda incident: incident.day)
    # An account that is there from the start changes nothing.
    upsets = [incident.day for incident in planted if incident.day or not incident.opens_an_account]
    faults = sorted(events.planted if events else (), key=lambda fault: fault.day)
    upsets += [fault.day for fault in faults]
    return {
        "opens": [_iso(day) for day in range(scenario.days)],
        "calm_until": _iso(min([scenario.calm_days, *map(_first_sign, population.changes), *upsets])),
        "shock": None if scenario.shock_day is None else _iso(on_step(scenario.shock_day)),
        "changes": [
            {
                "agent": population.names[change.agent],
                "kind": change.kind,
                "time": _iso(change.day),
                "until": _iso(change.day + change.duration) if change.kind in ("gradual", "returning") else None,
                "silent_from": _iso(_first_sign(change)) if change.kind == "dormant" else None,
                "from": population.kinds[change.agent],
                "to": change.to,
                "strength": change.strength,
            }
            for change in sorted(population.changes, key=lambda change: change.day)
        ],
        "routines": [
            {"agent": population.names[agent], "morning": population.kinds[agent], "afternoon": kind}
            for agent, kind in population.routines.items()
        ],
        "incidents": [
            {
                "kind": incident.kind,
                "time": _iso(incident.day),
                "agent": None if incident.agent is None else names[incident.agent],
                "other": None if incident.other is None else names[incident.other],
                "liquidated": [names[agent] for agent in incidents.crashed] if incident.kind == "crash" else None,
            }
            for incident in planted
        ],
        "faults": [{"kind": each.kind, "time": _iso(each.day), "agent": names[each.agent or 0]} for each in faults],
        "never_trades": events and names[events.quoter],
        "agents": dict(zip(population.names, population.kinds, strict=True)),
    }


def _first_sign(change: Change) -> float:
    return change.day - change.duration if change.kind == "dormant" else change.day


def _iso(day: float) -> str:
    return datetime.fromtimestamp(time_of(day) // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
