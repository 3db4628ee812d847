"""The job that every peer does: merge aggressive fills into orders, embed each 50 of an agent, take the nearest centre,
and give the distance from the agent's previous window.

The peers get off lightly. They seek no duplicates, check no input, ignore passive fills, and raise no alerts.
"""

import struct

import msgspec
import numpy as np

from benchmarks.peers.encoder import BATCH, COLUMNS, WINDOW, embed

_pack = struct.Struct(f"{len(COLUMNS)}d").pack


class Fill(msgspec.Struct, gc=False):
    time: int
    agent: str
    side: str
    quantity: float
    price: float
    aggressor: bool = True
    order_id: str | None = None
    bid: float = 0.0
    ask: float = 0.0
    bid_size: float = 0.0
    ask_size: float = 0.0


class Agent(msgspec.Struct, gc=False):
    orders: list[bytes] = []
    time: int = 0
    order_id: str | None = None
    quantity: float = 0.0

    def add(self, fill):
        """Returns a window when this fill begins the next."""
        window, orders = None, self.orders
        if fill.time == self.time and fill.order_id and fill.order_id == self.order_id:
            self.quantity += fill.quantity
            orders.pop()
        else:
            self.time, self.order_id, self.quantity = fill.time, fill.order_id, fill.quantity
            if len(orders) == WINDOW:
                window = b"".join(orders)
                orders.clear()
        side = 1.0 if fill.side == "buy" else -1.0
        orders.append(
            _pack(fill.time, self.quantity, side, fill.price, fill.bid, fill.ask, fill.bid_size, fill.ask_size)
        )
        return window


class Result(msgspec.Struct, gc=False):
    agent: str
    end_time: float
    cluster: int
    drift: float
    embedding: list[float]


def judge(held, previous):
    """A result for each (agent, window). `previous` has each agent's last embedding."""
    for first in range(0, len(held), BATCH):
        agents, packed = zip(*held[first : first + BATCH], strict=True)
        windows = np.frombuffer(b"".join(packed)).reshape(len(agents), WINDOW, -1)
        (embeddings, clusters), before = embed(windows), []
        for agent, embedding in zip(agents, embeddings, strict=True):
            before.append(previous.get(agent, embedding))
            previous[agent] = embedding
        columns = windows[:, -1, 0], clusters, np.linalg.norm(embeddings - before, axis=1), embeddings
        yield from map(Result, agents, *(column.tolist() for column in columns), strict=True)
