"""The two encoders as torch modules, from (windows, length, features) to (windows, dimensions)."""

from typing import Self

import torch
from torch import Tensor, nn

from monitor.arrays import Array
from monitor.behavior import EMBEDDING_SIZE, pooled


class Network(nn.Module):
    def export(self) -> dict[str, Array]:
        """The weights of an `Encoder`."""
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}


class Lstm(Network):
    """The paper's network: LSTMs of 100 and 40 units, whose last output is the embedding."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = nn.LSTM(features, 100, batch_first=True)
        self.second = nn.LSTM(100, EMBEDDING_SIZE, batch_first=True)
        for layer in (self.first, self.second):
            # Forget gates start open, with memories of 2 to 50 orders, so that the last output sees the whole window.
            _, forget, _, _ = layer.get_parameter("bias_ih_l0").data.chunk(4)
            forget.uniform_(1, 49).log_()
            layer.get_parameter("bias_ih_l0").data[: len(forget)] = -forget

    def forward(self, windows: Tensor) -> Tensor:
        outputs: Tensor = self.second(self.first(windows)[0])[0]
        return outputs[:, -1]

    @classmethod
    def restored(cls, features: int, weights: dict[str, Array]) -> Self:
        network = cls(features)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network.eval()

    def embed(self, windows: Array) -> Array:
        with torch.inference_mode():
            return self.forward(torch.from_numpy(windows)).numpy()


class Pooled(Network):
    """The weights of `monitor.behavior.pooled`. Parameters are learned by gradient, and buffers are fitted."""

    def __init__(self, features: int, patterns: int = 96, hidden: int = 256, dimensions: int = EMBEDDING_SIZE) -> None:
        super().__init__()

        def initial(inputs: int, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / inputs**0.5)

        self.patterns, self.thresholds = initial(features, features, patterns), initial(features, patterns)
        self.hidden, self.hidden_bias = initial(patterns, patterns, hidden), initial(patterns, hidden)
        self.output, self.output_bias = initial(hidden, hidden, dimensions), initial(hidden, dimensions)
        self.mean, self.variance = nn.Buffer(torch.zeros(patterns)), nn.Buffer(torch.ones(patterns))
        self.whitening = nn.Buffer(torch.eye(patterns))
        self.from_learned = nn.Buffer(torch.eye(dimensions))
        self.from_general = nn.Buffer(torch.zeros(patterns, dimensions))

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.state_dict(keep_vars=True)

    def forward(self, windows: Tensor) -> Tensor:
        embeddings: Tensor = pooled.embed(self.weights, windows)
        return embeddings
