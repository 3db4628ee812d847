"""Choosing where to train."""

import logging

import torch

from monitor.errors import MonitorError

log = logging.getLogger(__name__)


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
