"""Finding every agent's look-alikes, silences and successors, as each replay does at its end."""

import resource
import time
from unittest import mock

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.measure import table, timed
from monitor.analysis.linking import Linking, look_alikes
from monitor.behavior import EMBEDDING_SIZE
from monitor.behavior.profiles import COUNTED, EMBEDDED, Profiles
from monitor.notices.census import Census, Told, survey
from monitor.settings.config import Config

HOURS = 50  # of each agent, out of a year's


def census(agents):
    """Accounts 2i and 2i + 1 share an owner, whose habits are random. Such habits have no main axes: a hard case."""
    rng, names = np.random.default_rng(0), pl.int_range(agents, eager=True).cast(pl.String)
    counts = np.zeros((agents, sum(COUNTED.values())), np.float32)
    sums = rng.standard_normal((agents, len(EMBEDDED), EMBEDDING_SIZE), np.float32)
    sums += rng.standard_normal(sums[::2].shape, np.float32).repeat(2, 0)
    for first in range(0, agents, 1000):
        counts[first : first + 1000] = rng.poisson(rng.gamma(0.2, 5, (500, counts.shape[1])).repeat(2, 0))
    hours = {"owner": np.arange(agents).repeat(HOURS), "hour": 480_000 + rng.integers(8760, size=agents * HOURS)}
    presence = pl.DataFrame(hours).cast(pl.Int32).unique().sort("owner", "hour")
    return Census(names, presence, names, Profiles(counts, sums), np.zeros(1, np.int64))


def row(agents):
    survey(census(1000), Linking(), Config(), Told())  # Compiles.
    taken, began, cpu = census(agents), time.perf_counter(), time.process_time()
    links = look_alikes(taken.linked, taken.profiles, Linking())
    seconds = [time.perf_counter() - began, time.process_time() - cpu]
    with mock.patch("monitor.notices.census.look_alikes", return_value=links):
        seconds.append(timed(survey, taken, Linking(), Config(), Told()))
    first, peak = links.filter(rank=1), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    found = (first["agent"].cast(int) ^ 1 == first["look_alike"].cast(int)).mean()
    return f"{agents:,}", *(f"{each:.1f}" for each in seconds), f"{peak:,.0f}", f"{found:.1%}"


def main():
    header = "agents", "look-alikes, s", "CPU-s", "silences and successors, CPU-s", "peak MB", "twin found first"
    table("Look-alikes and notices", header, (inputs.apart(row, agents) for agents in (10_000, 100_000)))
