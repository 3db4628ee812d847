"""An encoder of the pooled one's shape, in NumPy. Its weights are seeded, since training would not change its speed."""

import numpy as np

WINDOW = 50
BATCH = 64  # So many windows at once stay in the processor's cache.
COLUMNS = "time", "quantity", "side", "price", "bid", "ask", "bid_size", "ask_size"
LAGS = (
    5  # Each column is seen as it is and against the four orders before: 40 features, where the monitor has about 46.
)

_rng = np.random.default_rng(0)
PATTERNS, HIDDEN, OUTPUT, CENTRES = (
    _rng.normal(0, 0.1, shape).astype(np.float32)
    for shape in ((LAGS * len(COLUMNS), 96), (96, 256), (256, 40), (7, 40))
)
_MEAN = np.full(WINDOW, 1 / WINDOW, np.float32)


def embed(windows):
    """(windows, WINDOW, COLUMNS) to embeddings and clusters."""
    columns = np.ascontiguousarray(windows.transpose(2, 0, 1), np.float32)
    columns[0] = np.diff(windows[:, :, 0], prepend=windows[:, :1, 0])
    features = np.zeros((LAGS, *columns.shape), np.float32)
    logs = np.copysign(np.log(1 + np.abs(columns)), columns, out=features[0])
    for lag in range(1, LAGS):
        np.subtract(logs[..., lag:], logs[..., :-lag], out=features[lag, ..., lag:])
    matches = features.reshape(len(PATTERNS), -1).T @ PATTERNS
    pools = _MEAN @ np.maximum(matches, 0, out=matches).reshape(len(windows), WINDOW, -1)
    embeddings = np.maximum(pools @ HIDDEN, 0) @ OUTPUT
    return embeddings, ((CENTRES**2).sum(1) - 2 * embeddings @ CENTRES.T).argmin(1)
