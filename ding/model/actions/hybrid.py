"""The head for a Dict or Tuple of actions, such as a choice beside its amounts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding.core.errors import InputError
from ding.core.observations import Packer
from ding.model.actions.base import ActionHead
from ding.model.distributions import Distribution


class HybridHead(ActionHead):
    """Its parts are independent. In every form, an action is one vector of floats: the parts' own, side by side."""

    kind, output_key = "hybrid", "logit"

    def __init__(self, space: Any, parts: Sequence[ActionHead]) -> None:
        super().__init__(space)
        self.parts: Any = nn.ModuleList(parts)
        self.size, self.options, self.log_std_size = (
            sum(getattr(part, name) for part in parts) for name in ("size", "options", "log_std_size")
        )
        self.bounded = all(part.bounded for part in parts)

    def split(self, values: Tensor, width: str = "size") -> tuple[Tensor, ...]:
        """Into a piece for each part, which is as wide as that attribute of the part."""
        return values.split([getattr(part, width) for part in self.parts], -1)

    def split_actions(self, action: Tensor) -> Iterator[Tensor]:
        """Each part's, in a network's units."""
        for part, piece in zip(self.parts, self.split(action, "dimensions"), strict=True):
            yield piece[..., 0] if part.enumerable else piece

    @staticmethod
    def joined(actions: Sequence[Tensor], leading: torch.Size) -> Tensor:
        return torch.cat([action.reshape(*leading, -1).float() for action in actions], -1)

    def in_env_shapes(self, action: Tensor) -> Iterator[tuple[Any, Tensor]]:
        """Each part, with its piece of an action in the env's units."""
        for part, piece in zip(self.parts, self.split(action, "dimensions"), strict=True):
            yield part, piece.reshape((*piece.shape[:-1], *part.space.shape))

    def encode(self, action: Tensor) -> Tensor:
        return torch.cat([part.encode(piece) for part, piece in self.in_env_shapes(action)], -1)

    def from_env(self, action: Tensor) -> Tensor:
        return self.joined([part.from_env(piece) for part, piece in self.in_env_shapes(action)], action.shape[:-1])

    def to_env(self, action: Tensor) -> Tensor:
        pairs = zip(self.parts, self.split_actions(action), strict=True)
        return self.joined([part.to_env(piece) for part, piece in pairs], action.shape[:-1])

    def single(self, action: Any) -> Any:
        return Packer(self.space).unpack_action(action)

    def greedy(self, output: Tensor) -> Tensor:
        pairs = zip(self.parts, self.split(output), strict=True)
        return self.joined([part.greedy(piece) for part, piece in pairs], output.shape[:-1])

    def expected(self, output: Tensor) -> Tensor:
        return torch.cat([part.expected(piece) for part, piece in zip(self.parts, self.split(output), strict=True)], -1)

    def noise(self, rng: np.random.Generator, count: int, std: float = 1.0, dtype: Any = np.float64) -> np.ndarray:
        return np.concatenate([part.noise(rng, count, std, dtype) for part in self.parts], -1)

    def mask(self, output: Tensor, legal: Tensor | None) -> Tensor:
        if legal is None:
            return output
        pieces = zip(self.parts, self.split(output[..., : self.size]), self.split(legal, "options"), strict=True)
        masked = [part.mask(piece, own if part.options else None) for part, piece, own in pieces]
        return torch.cat([*masked, output[..., self.size :]] if output.shape[-1] > self.size else masked, -1)

    def cloning_error(self, output: Tensor, encoded: Tensor) -> Tensor:
        """The sum of the parts' own."""
        pieces = zip(self.parts, self.split(output), self.split(encoded), strict=True)
        return torch.stack([part.cloning_error(piece, action) for part, piece, action in pieces]).sum(0)

    def distribution(self, output: Tensor, log_std: Tensor | None = None, tanh_mean: bool = False) -> Distribution:
        if log_std is None:
            output, log_std = output.split([self.size, self.log_std_size], -1)
        pieces = zip(self.parts, self.split(output), self.split(log_std, "log_std_size"), strict=True)
        return _Joint(self, [part.distribution(piece, spread, tanh_mean) for part, piece, spread in pieces])

    @staticmethod
    def read_logit(logit: Any) -> list[Tensor]:
        raise InputError("model= is not supported for a Dict or Tuple of actions. Describe it under policy.model.")


class _Joint:
    def __init__(self, head: HybridHead, parts: list[Distribution]) -> None:
        self._head, self._parts = head, parts

    @property
    def center(self) -> Tensor:
        return torch.cat([part.center for part in self._parts], -1)

    @property
    def logit(self) -> list[Any]:
        return [part.logit for part in self._parts]

    def sample(self, noise: Tensor) -> Tensor:
        pairs = zip(self._parts, self._head.split(noise), strict=True)
        return self._head.joined([part.sample(piece) for part, piece in pairs], noise.shape[:-1])

    def log_prob(self, action: Tensor) -> Tensor:
        pairs = zip(self._parts, self._head.split_actions(action), strict=True)
        return torch.stack([part.log_prob(piece) for part, piece in pairs]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self._parts]).sum(0)
