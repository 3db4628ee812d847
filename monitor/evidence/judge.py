"""The small network that turns a comparison into the odds that the agent has changed."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, compiled, inlined


class Judge(NamedTuple):
    """Three layers, in float32. The last has one unit: the log of the likelihood ratio of a change."""

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    third: Array
    third_bias: Array

    def scaled(self, factor: float = 1.0, less: float = 0.0) -> Judge:
        """Its log odds are multiplied by `factor`, and then `less` is taken off."""
        return self._replace(third=self.third * float(factor), third_bias=self.third_bias * float(factor) - float(less))


@inlined
def log_odds(judge: Judge, features: Array, first: Array, second: Array, third: Array) -> None:
    """From (spans, features) to `third`, of shape (spans, 1). `first` and `second` are room for the other layers."""
    _layer(features, judge.first, judge.first_bias, first, np.float32(0))
    _layer(first, judge.second, judge.second_bias, second, np.float32(0))
    _layer(second, judge.third, judge.third_bias, third, np.float32(-np.inf))


@compiled
def _layer(inputs: Array, weights: Array, bias: Array, out: Array, least: np.float32) -> None:
    np.dot(inputs, weights, out)
    for row in range(out.shape[0]):
        for unit in range(out.shape[1]):
            out[row, unit] = max(out[row, unit] + bias[unit], least)
