"""The networks of `sequence_bc`: one reads an episode so far, and the other gives the actions that follow."""

import copy
import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import accumulate, islice, pairwise

import torch
from torch import Tensor, nn

from ding.model.actions import ActionHead, HybridHead
from ding.model.moments import RunningMoments
from ding.model.parts import Parts
from ding.model.pixels import Image, Pixels
from ding.model.precision import in_bfloat16
from ding.model.recurrent import LSTM

_CLIP = 10.0  # in standard deviations


class Reader(nn.Module):
    """Makes a context from the latest observation, its last `history - 1` changes, and an LSTM's view of the rest."""

    LONGEST_HOLD = 500  # steps, for which some of the memory's cells start out keeping a value
    IMAGE_PIECES = 32  # the batches of features that are enough to give the mean image

    mean_image: Tensor
    contrast: Tensor

    def __init__(self, parts: Parts, widths: Sequence[int], activation: nn.Module, history: int, cells: int) -> None:
        super().__init__()
        self.parts, self.values, self.changes = parts, RunningMoments(parts.size), RunningMoments(parts.size)
        starts = [0, *accumulate(map(math.prod, parts.shapes))]
        images = list(map(Image, starts, parts.shapes))
        self.pixels, self.embedded_size = None, parts.size
        if images:
            pixels = Pixels(starts[-1], images, widths, activation)
            self.pixels, self.embedded_size = nn.Sequential(pixels, nn.LayerNorm(pixels.size)), parts.size + pixels.size
            self.register_buffer("mean_image", torch.zeros(starts[-1]))
            self.register_buffer("contrast", torch.ones(()))
        self.lstm, self.size = LSTM(self.embedded_size, cells) if cells else None, history * self.embedded_size + cells
        if self.lstm:  # each cell starts with a time scale of its own (Tallec and Ollivier, 2018)
            keep, forget = self.lstm.weight_ih.data[:, -1].chunk(4)[:2]
            keep.copy_(-forget.copy_(torch.linspace(0, math.log(self.LONGEST_HOLD), cells)))

    def fit(self, values: Tensor, previous: Tensor, features: Iterable[Tensor]) -> None:
        """Take the scales from the `Parts.values` of some steps and of the step before each, and their features."""
        self.values.update(values)
        self.changes.update(self.values(values) - self.values(previous))
        if self.pixels:
            moments = RunningMoments(len(self.mean_image)).to(values.device)
            for piece in islice(features, self.IMAGE_PIECES):
                moments.update(self.parts.pixels(piece))
            self.mean_image.copy_(moments.mean)
            self.contrast.copy_(moments.variance.mean().sqrt().clamp(min=0.02))

    def embed(self, features: Tensor) -> Tensor:
        """One observation as [..., embedded_size]: its standardised values, then what the convolutions see."""
        values = self.values(self.parts.values(features)).clamp(-_CLIP, _CLIP)
        if not self.pixels:
            return values
        return torch.cat([values, self.pixels((self.parts.pixels(features) - self.mean_image) / self.contrast)], -1)

    def forward(self, recent: Sequence[Tensor], remembered: Tensor | None) -> Tensor:
        """`recent` are embeddings, the latest first. The context starts with the latest's values."""
        scale = nn.functional.pad(self.changes.std, (0, self.embedded_size - self.parts.size), value=1.0)
        changes = [((new - old) / scale).clamp(-_CLIP, _CLIP) for new, old in pairwise(recent)]
        return torch.cat([recent[0], *changes, *([] if remembered is None else [remembered])], -1)


class Smoothing(nn.Module):
    """Helps a network to fill the gaps between few episodes. It works on a `Reader`'s context.

    Noise on the context makes nearby observations lead to the same actions. Whitening then brings out the small
    differences between values that move together, such as those of a hand and of what it holds.
    """

    FLOOR, MOST_WHITENED, SAMPLE = 0.02, 1024, 512  # the least variance that is scaled up; values; rows

    noise_scale: Tensor
    whitening: Tensor

    def __init__(self, reader: Reader, history: int) -> None:
        super().__init__()
        self.values, self.changes = reader.parts.size, slice(reader.embedded_size, history * reader.embedded_size)
        self.register_buffer("noise_scale", torch.zeros(reader.size))
        self.register_buffer("whitening", torch.eye(self.values if self.values <= self.MOST_WHITENED else 0))

    def fit(self, values: Tensor, episode: Tensor) -> None:
        """`values` are standardised, and in random order. The usual gap between episodes is the scale of their noise.

        Differences that are finer than that gap are not scaled up.
        """
        distances = torch.cdist(values[: self.SAMPLE], values) / math.sqrt(self.values)
        nearest = distances.masked_fill(episode[: self.SAMPLE, None] == episode, math.inf).amin(1)
        self.noise_scale[: self.values] = gap = nearest.nan_to_num(posinf=0).sort().values[len(nearest) // 2]
        self.noise_scale[self.changes] = 1
        if len(self.whitening):
            variances, axes = torch.linalg.eigh(values.T.double() @ values.double() / len(values))
            self.whitening.copy_(axes * (variances + gap.square().clamp(min=self.FLOOR)).rsqrt() @ axes.T)

    def forward(self, context: Tensor) -> Tensor:
        size = len(self.whitening)
        return torch.cat([context[:, :size] @ self.whitening, context[:, size:]], -1) if size else context


class Residual(nn.Module):
    """Residual blocks, each behind a layer norm. With `is_half`, they train in bfloat16, and still act in float32."""

    def __init__(self, sizes: tuple[int, int, int], blocks: int, activation: nn.Module, is_half: bool) -> None:
        super().__init__()
        inputs, width, outputs = sizes
        self.first, self.is_half = nn.Linear(inputs, width), is_half
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), copy.deepcopy(activation), nn.Linear(width, width)
            )
            for _ in range(blocks)
        )
        self.last = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def matrices(self) -> list[nn.Parameter]:
        """The square ones, inside the blocks."""
        return [weight for weight in self.blocks.parameters() if weight.ndim == 2]

    def forward(self, rows: Tensor) -> Tensor:
        hidden = self.first(rows)
        for block in self.blocks:
            with in_bfloat16(rows) if self.is_half and torch.is_grad_enabled() else nullcontext():
                change = block(hidden)
            hidden = hidden + change
        return self.last(hidden)


class ChunkUnits(nn.Module):
    """The units in which a network gives a chunk of encoded actions, [batch, step, size].

    Of an amount, it gives only what a linear fit from the observation leaves, standardised for each step and axis. That
    finds by itself where actions are relative to a position. Its unit is at least `least_share` of the action's own
    deviation. A choice is one-hot, times `gain`.
    """

    RIDGE = 1e-3

    is_amount: Tensor
    weight: Tensor
    bias: Tensor
    scale: Tensor

    def __init__(
        self, values: int, chunk: int, actions: ActionHead, gain: float = 1, least_share: float = 0.01
    ) -> None:
        super().__init__()
        parts = actions.parts if isinstance(actions, HybridHead) else [actions]
        self.is_choice = [bool(part.options) for part in parts for _ in range(part.size)]
        is_amount = ~torch.tensor(self.is_choice)
        self.register_buffer("is_amount", is_amount.repeat(chunk), persistent=False)
        self.register_buffer("weight", torch.zeros(values, len(self.is_amount)))
        self.register_buffer("bias", torch.zeros(len(self.is_amount)))
        self.register_buffer("scale", torch.where(self.is_amount, 1.0, 1 / gain))
        self.shape, self.least_share = (chunk, actions.size), least_share

    def fit(self, values: Tensor, chunks: Tensor) -> None:
        """`values` are standardised."""
        inputs, targets = values.double(), chunks.flatten(1).double() * self.is_amount
        ridge = self.RIDGE * torch.eye(inputs.shape[1], device=inputs.device)
        centred = targets - targets.mean(0)
        weight = torch.linalg.solve_ex(inputs.T @ inputs / len(inputs) + ridge, inputs.T @ centred / len(inputs))[0]
        left = (centred - inputs @ weight).square().mean(0).sqrt()
        least = (self.least_share * centred.square().mean(0).sqrt()).clamp(min=1e-6)
        self.weight.copy_(weight)
        self.bias.copy_(targets.mean(0))
        self.scale.copy_(torch.where(self.is_amount, left.maximum(least), self.scale))

    def from_actions(self, chunks: Tensor, context: Tensor) -> Tensor:
        return (chunks.flatten(1) - self._linear(context)) / self.scale

    def to_actions(self, outputs: Tensor, context: Tensor) -> Tensor:
        return (outputs * self.scale + self._linear(context)).unflatten(1, self.shape)

    def _linear(self, context: Tensor) -> Tensor:
        return context[:, : len(self.weight)] @ self.weight + self.bias


class Flow(nn.Module):
    """Flow matching (Lipman et al., 2023): the network gives the velocity that carries noise to a sample of the data.

    It acts from a fixed table of noise, so that a row's number makes a sample repeatable, in an exported file too.
    """

    FREQUENCIES, DRAWS = 4, 509

    frequencies: Tensor
    draws: Tensor

    def __init__(self, network: Residual, size: int) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("frequencies", 2.0 ** torch.arange(self.FREQUENCIES) * math.pi / 2, persistent=False)
        self.register_buffer("draws", torch.randn(self.DRAWS, size))

    @classmethod
    def inputs(cls, context: int, size: int) -> int:
        """The width of its network's input."""
        return context + size + 2 * cls.FREQUENCIES

    def velocity(self, context: Tensor, point: Tensor, time: Tensor) -> Tensor:
        phases = time * self.frequencies
        return self.network(torch.cat([context, point, phases.sin(), phases.cos()], -1))

    def loss(self, context: Tensor, target: Tensor, noise: Tensor, time: Tensor) -> Tensor:
        return (self.velocity(context, noise + time * (target - noise), time) - (target - noise)).square().mean()

    def sample(self, context: Tensor, draw: Tensor, noise_scale: float, steps: int) -> Tensor:
        """By Euler's method, from the rows `draw` of the table."""
        point = noise_scale * self.draws.index_select(0, draw % self.DRAWS)
        for step in range(steps):
            point = point + self.velocity(context, point, torch.full_like(point[:, :1], step / steps)) / steps
        return point
