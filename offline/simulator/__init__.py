"""A seeded market with distinct kinds of agent, and planted changes and incidents whose truth is known."""

from offline.simulator.agents import KINDS
from offline.simulator.run import simulate
from offline.simulator.scenario import Change, Fault, Incident, Scenario, time_of

__all__ = ["KINDS", "Change", "Fault", "Incident", "Scenario", "simulate", "time_of"]
