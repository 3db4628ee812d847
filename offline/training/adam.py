"""AdamW, by torch's function. Its class imports torch's compiler, which takes three seconds."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """Without `decay` it is plain Adam. `state` holds all that a checkpoint needs."""

    def __init__(self, parameters: Iterable[Tensor], decay: float = 0.0) -> None:
        self.parameters, self._decay = list(parameters), decay
        self.state = [
            {"exp_avg": torch.zeros_like(each), "exp_avg_sq": torch.zeros_like(each), "step": each.new_zeros(())}
            for each in self.parameters
        ]

    def step(self, gradients: Iterable[Tensor], learning_rate: float | Tensor) -> None:
        means, squares, steps = ([each[name] for each in self.state] for name in ("exp_avg", "exp_avg_sq", "step"))
        with torch.no_grad():
            adamw(
                self.parameters,
                [each.contiguous() for each in gradients],
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=self._decay,
                eps=1e-8,
                maximize=False,
            )
