"""The two encoders' inference, features included, on one thread."""

from threadpoolctl import threadpool_limits

from benchmarks import inputs
from benchmarks.books import timed
from benchmarks.measure import table
from monitor.model import Model
from monitor.settings.config import Config
from offline.history import read_history


def microseconds(kind, history):
    encoder, starts = Model.load(inputs.model(kind)).behavior.encoder, history.window_starts(50)
    encoder.embed(history.orders, starts[:1], 50)  # Loads its libraries, which the limit must find.
    with threadpool_limits(1):
        return 1e6 * timed(lambda: encoder.embed(history.orders, starts, 50))[1] / len(starts)


def main():
    history = read_history([inputs.fills("usual")], Config())
    pooled, lstm = (microseconds(kind, history) for kind in ("pooled", "lstm"))
    row = f"{pooled:.1f}", f"{lstm:.1f}", f"{lstm / pooled:.1f}x"
    table("Encoders: CPU-microseconds a window", ["pooled", "LSTM", "ratio"], [row])
