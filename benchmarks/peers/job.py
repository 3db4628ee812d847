"""The job that every peer does: merge fills, keep 50 orders an agent, embed, cluster, and watch for change.

The LSTM has the paper's shape and seeded weights, since training would not change its speed. The peers get off
lightly: they seek no duplicates, check no input, compute no indicators and explain no alert.
"""

from collections import defaultdict

import numpy as np
import torch
from river.drift import ADWIN

WINDOW = 50
TIME, QUANTITY = 0, 1


def add_fill(agent, fill):
    """`agent` is {"key": ..., "orders": [...]}. Returns a window when this fill completes one."""
    key = [fill["time"], fill["order_id"]]
    orders, window = agent["orders"], None
    if key == agent["key"]:
        orders[-1][QUANTITY] += fill["quantity"]
        return None
    if len(orders) == WINDOW:
        window, orders = orders, []
    side = 1 if fill["side"] == "buy" else -1
    book = fill["bid"], fill["ask"], fill["bid_size"], fill["ask_size"]
    orders.append([fill["time"], fill["quantity"], side, fill["modified"], *book])
    agent["key"], agent["orders"] = key, orders
    return window


def new_agent():
    return {"key": None, "orders": []}


def features(window):
    times = np.array([order[TIME] for order in window], "datetime64[ns]")
    inputs = np.array([order[1:] for order in window], float)
    inputs[:, [0, 5, 6]] = np.log1p(inputs[:, [0, 5, 6]])
    inputs[:, [3, 4]] -= inputs[0, [3, 4]].mean()
    return np.column_stack([np.log1p(np.diff(times, prepend=times[0]).astype(float) / 1e6), inputs])


class Judge:
    """Holds windows until there are `batch` of them, then gives a result for each."""

    def __init__(self, batch):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self.first, self.second = torch.nn.LSTM(8, 100, batch_first=True), torch.nn.LSTM(100, 40, batch_first=True)
        self.centres = np.random.default_rng(0).normal(0, 0.1, (7, 40))
        self.detectors = defaultdict(ADWIN)
        self.batch, self.held = batch, []

    def add(self, agent, window):
        self.held.append((agent, window))
        return self.drain() if len(self.held) >= self.batch else []

    @torch.inference_mode()
    def drain(self):
        held, self.held, results = self.held, [], []
        if held:
            inputs = torch.tensor(np.array([features(window) for _, window in held]), dtype=torch.float32)
            embeddings = self.second(self.first(inputs)[0])[0][:, -1].numpy()
            for (agent, window), embedding in zip(held, embeddings, strict=True):
                cluster = int(((self.centres - embedding) ** 2).sum(1).argmin())
                self.detectors[agent].update(cluster)
                results.append(
                    {
                        "agent": agent,
                        "end_time": window[-1][TIME],
                        "cluster": cluster,
                        "embedding": embedding.tolist(),
                        "alert": self.detectors[agent].drift_detected,
                    }
                )
        return results
