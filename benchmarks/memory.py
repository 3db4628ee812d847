"""A worker's memory over 14 million orders of 100,000 agents, most of them rarely active."""

import time

from benchmarks import inputs
from benchmarks.measure import table
from benchmarks.stream import worker


def rows(servers):
    running, samples = worker(servers, "endurance", "--stop-at-end", name="endurance"), []
    while megabytes := running.megabytes():
        samples.append(megabytes)
        time.sleep(0.5)
    usage, fifth = running.finish(), len(samples) // 5
    yield "Peak MB in each fifth of the run", ", ".join(f"{max(samples[i * fifth :][:fifth]):,.0f}" for i in range(5))
    yield "Peak MB", f"{usage.megabytes:,.0f}"
    yield "Orders a CPU-second", f"{inputs.count('endurance') / usage.cpu:,.0f}"
    restart = worker(servers, "endurance", "--stop-at-end", name="endurance").finish()
    yield "A restart, restoring all state", f"{restart.wall:.1f} s, {restart.megabytes:,.0f} MB"


def main():
    with inputs.kafka("endurance") as servers:
        table(f"Memory: {inputs.count('endurance'):,} orders of 100,000 agents", ["", "measured"], rows(servers))
