"""Choosing where to train, and keeping a GPU busy with steps that are too small for it."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from monitor.errors import MonitorError

log = logging.getLogger(__name__)

_WARM_UP = 3  # steps, in which libraries make their one-time allocations


def choose_device(wanted: str) -> str:
    """`wanted` is the setting `training.device`."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not (fault := _gpu_fault()):
        return "cuda"
    if wanted == "cuda":
        raise MonitorError(f"--device cuda: {fault}; use --device cpu")
    log.warning("Training on the CPU, as %s", fault)
    return "cpu"


def _gpu_fault() -> str | None:
    if not torch.cuda.is_available():
        return "torch finds no GPU here"
    try:  # torch also lists cards for which it has no kernels.
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return f"torch cannot use this GPU ({str(error).partition('\n')[0]})"
    return None


class Graphed:
    """Calls a step whose tensors keep their shapes. A GPU records it once and replays it, with no Python in between.

    The step must never read a result back to the host.
    """

    def __init__(self, step: Callable[..., None]) -> None:
        self._step, self._calls = step, 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        self._calls += 1
        if not inputs[0].is_cuda or self._calls <= _WARM_UP:
            return self._step(*inputs)
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph):
                self._step(*self._inputs)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        return self._graph.replay()
