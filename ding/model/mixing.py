"""From each agent's value to the team's. It never falls as one of theirs rises, so each may choose its action alone."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import elu

from ding.model.layers import Layers

_HYPER_WIDTH = 64


class MonotonicMixer(nn.Module):
    """A network of one hidden layer, whose weights come from the state and are not negative (Rashid et al., 2018)."""

    def __init__(self, layers: Layers, features: int, encoder: Sequence[int] | None, agents: int, width: int) -> None:
        super().__init__()
        self.torso, size = layers.image_encoder(features, encoder)
        self.first, self.first_bias = layers.mlp([size, _HYPER_WIDTH, agents * width]), nn.Linear(size, width)
        self.last, self.last_bias = layers.mlp([size, _HYPER_WIDTH, width]), layers.mlp([size, width, 1])

    def forward(self, values: Tensor, features: Tensor) -> Tensor:
        """[..., agent] and [..., feature], to [...]."""
        state = self.torso(features)
        weights = self.first(state).abs().unflatten(-1, (values.shape[-1], -1))
        hidden = elu((values[..., None] * weights).sum(-2) + self.first_bias(state))
        return (hidden * self.last(state).abs()).sum(-1) + self.last_bias(state)[..., 0]
