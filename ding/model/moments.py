"""Running mean and standard deviation (Chan et al., 1979)."""

import torch
from torch import Tensor, nn

_FLOAT32_EPSILON = torch.finfo(torch.float32).eps


class RunningMoments(nn.Module):
    """Standardises by everything that `update` has seen. Calling it changes nothing."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        # Sums are kept in float64, where a late batch still registers; networks read the float32 copies.
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def update(self, values: Tensor) -> None:
        rows = values.detach().reshape(-1, *self.mean.shape).double()
        variance, mean = torch.var_mean(rows, dim=0, correction=0)
        self.count += len(rows)
        share, gap = len(rows) / self.count, mean - self.mean
        self.variance.copy_(self.variance.lerp(variance, share) + share * (1 - share) * gap * gap)
        self.mean += share * gap
        self.shift.copy_(self.mean)
        std = self.variance.sqrt()
        self.std.copy_(torch.where(std < (noise := self.rounding_noise()), noise.clamp(min=1), std))

    def rounding_noise(self) -> Tensor:
        """The deviation below which a column counts as constant, and is only centred.

        It is a few float32 roundings of the column's level. Near zero, where the level says nothing, it is a tiny share
        of the widest column's deviation, so that it does not depend on the units. A lone value has no such neighbour.
        """
        if self.mean.ndim == 0:
            return torch.full_like(self.mean, 1e-6)
        std, of_level = self.variance.sqrt(), 4 * _FLOAT32_EPSILON * self.mean.abs()
        widest = (std * (std > of_level)).max()
        return of_level.maximum(1e-8 * widest.clamp(1e-7, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.shift) / self.std


class ValueScale(nn.Module):
    """A state's value is `level + std * output`, so that a critic learns only how states differ, at unit scale.

    Bootstrapping alone raises values to reward / (1 - gamma) slowly, and unevenly: where episodes are short, the states
    seen last run ahead, and the policy chases them. So the level moves straight to where the mean TD error is zero, as
    in reward centring (Naik et al., 2024).
    """

    RATE = 0.5

    level: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("level", torch.zeros(()))
        self.spread = RunningMoments()

    def forward(self, output: Tensor) -> Tensor:
        return self.level + self.spread.std * output

    def recentre(self, td_error: Tensor, boot: Tensor) -> None:
        self.level += self.RATE * td_error.mean() / (1 - boot).mean().clamp(min=1e-3)

    def as_output(self, value: Tensor) -> Tensor:
        return (value - self.level) / self.spread.std
