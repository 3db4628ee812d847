"""Training and scoring of the order book maps, one for each instrument."""

from offline.book_maps.evaluation import evaluate_maps
from offline.book_maps.training import train_maps

__all__ = ["evaluate_maps", "train_maps"]
