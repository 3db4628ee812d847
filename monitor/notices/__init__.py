"""Notices: facts about an agent that need no history of orders and no budget.

Liquidations, losses and order-to-trade ratios follow from the agent's own events, so the engine raises them. Silences
and successors need the other agents, so `census` finds them from the engines' state.
"""

from typing import Literal

Kind = Literal["silence", "successor", "liquidation", "loss", "order_to_trade"]
SURVEYED = ("silence", "successor")
