"""Evidence from an agent's passive orders, which are read as aggressive ones are, by an encoder of their own."""

from monitor.behavior.flow import MAKING
from monitor.evidence.taking import Taking


class Making(Taking):
    name = MAKING
