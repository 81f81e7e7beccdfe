"""Cloning for people's demonstrations: from the episode so far to a chunk of actions (Zhao et al., 2023).

A person acts on what they saw a moment ago, keeps to a plan, and goes left one time and right the next. So it reads a
history or has a memory, commits to several actions at once, and samples them by flow matching.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor, nn

from ding.accel.flat import FlatMuon
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, Columns, ReplayPlan, RolloutPlan
from ding.model.parts import Novelty, Parts
from ding.model.sequences import ChunkUnits, Flow, Reader, Residual, Smoothing
from ding.policy.base import Policy
from ding.policy.carried import Carrier
from ding.policy.config import NO_PRIORITIES, DatasetSettings, PolicyConfig

_WARM_UP = 100  # updates
_FITTED_ROWS, _VALUES_AT_ONCE = 30_000, 2**22
_TRAINED_A_CLIP = 8  # the steps that share one pass of the memory


@dataclass(frozen=True, kw_only=True)
class ClonerSettings(PolicyConfig):
    """What it reads, and what it gives."""

    first_episodes: int | None = setting(
        "episodes", None, "Use only this many of the first demonstrations.", at_least=1
    )
    history: int = setting("model.history", 2, "How many of the latest observations it reads.", at_least=1)
    cells: int = setting("model.memory_size", 0, "The cells of an LSTM over the whole episode. 0 is none.", at_least=0)
    chunk: int = setting("model.chunk", 16, "How many actions it predicts at once.", at_least=1)
    played: int | None = setting(
        "model.actions_played",
        None,
        "How many it takes before it predicts again. None is all for a regression, and for a flow half, up to 4.",
        at_least=1,
    )
    head: Literal["flow", "regression"] = setting(
        "model.head", "flow", "`flow` samples one of the ways that were shown. `regression` gives their mean."
    )
    flow_steps: int = setting("model.flow_steps", 10, "The steps from noise to a chunk of actions.", at_least=1)
    noise_scale: float = setting(
        "model.noise_scale", 0.7, "The flow's noise as it acts. Below 1, it favours the usual ways.", at_least=0
    )
    angles: tuple[int, ...] = setting(
        "model.angles", (), "Where the flat observation has angles in radians, which may wrap round.", at_least=0
    )
    width: int = setting("model.hidden_size", 256, "The width of each residual block.", at_least=1)
    blocks: int = setting("model.block_num", 3, "The number of residual blocks.", at_least=1)
    encoder: tuple[int, ...] | None = setting(
        "model.encoder_hidden_size_list", None, "For images, three channel counts and an output size.", at_least=1
    )
    activation: nn.Module = default(nn.GELU())
    input_noise: float = setting(
        "model.input_noise",
        0.0,
        "Noise on the inputs in training: a share of the gaps between episodes, and of the usual change in a step.",
        at_least=0,
    )

    @property
    def actions_played(self) -> int:
        """A regression's first actions are a mean of going and waiting, so it stalls if it only ever takes those."""
        return self.played or (min(max(self.chunk // 2, 1), 4) if self.head == "flow" else self.chunk)

    def problems(self) -> list[str]:
        problem = f"model.actions_played is {self.played}, which is more than the model.chunk of {self.chunk}."
        return super().problems() + [problem] * (self.actions_played > self.chunk)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        found, size = super().mismatches(spec), flatdim(spec.observation_space)
        if max(self.angles, default=0) >= size:
            found.append(f"policy.model.angles has {max(self.angles)}, but {spec.name} observes only {size} values.")
        if self.angles and self.obs_norm:
            found.append("policy.model.angles cannot go with obs_norm. This policy standardises its inputs by itself.")
        return found


@dataclass(frozen=True, kw_only=True)
class SequenceBCConfig(ClonerSettings, DatasetSettings):
    updates: int | None = setting(
        "learn.updates", None, "The length of training. None follows the root of the recorded steps.", at_least=1
    )
    update_per_collect: int = setting("learn.update_per_collect", 10, "Updates in a round.", at_least=1)
    batch_size: int = default(256)
    learning_rate: float = setting(
        "learn.learning_rate", 4e-3, "The highest rate. It rises for 100 updates, and falls to the end.", at_least=0
    )
    weight_decay: float = setting("learn.weight_decay", 0.01, "The decay of the blocks' matrices.", at_least=0)
    clip_length: int = setting(
        "learn.memory_steps", 500, "The most steps of an episode that the memory is trained through.", at_least=1
    )

    no_effect = (*PolicyConfig.no_effect, *NO_PRIORITIES)

    def total_updates(self, rows: int) -> int:
        """Longer training learns few demonstrations by heart. A plain regression of chunks does so soonest."""
        is_quick = self.head == "regression" and self.chunk > 1 and not self.cells
        return self.updates or 100 * math.ceil(max(math.sqrt(rows) / (12 if is_quick else 4), 5))


class _Episodes(NamedTuple):
    """All the recorded steps in order, [row, ...], with the first and the last row of each one's episode."""

    obs: Tensor
    action: Tensor
    first: Tensor
    last: Tensor

    @classmethod
    def of(cls, window: Batch) -> "_Episodes":
        """Where the recording has a gap, a new episode starts."""
        ends = window["terminated"] | window["truncated"] | window["edge"] | window["first"].roll(-1, 0)
        obs, action, ends = (column.transpose(0, 1).flatten(0, 1) for column in (window["obs"], window["action"], ends))
        rows = torch.arange(len(ends), device=ends.device)
        last = torch.where(ends, rows, len(rows)).flip(0).cummin(0).values.flip(0)
        return cls(obs, action, (rows * ends.roll(1)).cummax(0).values, last)

    def around(self, rows: Tensor, offsets: range) -> Tensor:
        """[..., offset]. Before an episode its first step repeats, and after it, its last."""
        shifts = torch.arange(offsets.start, offsets.stop, offsets.step, device=rows.device)
        return (rows[..., None] + shifts).clamp(self.first[rows, None], self.last[rows, None])


@POLICY_REGISTRY.register("sequence_bc")
class SequenceBCPolicy(Policy[SequenceBCConfig]):
    """Behaviour cloning with a history, a memory and chunks of actions, for any actions."""

    Config = SequenceBCConfig
    data = "dataset"
    sample_format = "episodes"
    stochastic = False
    heeds_masks = True

    def build(self) -> None:
        config, is_flow = self.config, self.config.head == "flow"
        parts = Parts(self.encoder.size, self.encoder.images, config.angles)
        reader = Reader(parts, self.layers.widths(config.encoder), config.activation, config.history, config.cells)
        size = config.chunk * self.actions.size
        sizes = Flow.inputs(reader.size, size) if is_flow else reader.size, config.width, size
        network = Residual(sizes, config.blocks, config.activation, self.layers.is_half)
        self.reader, self.head = (
            self.adopt("reader", reader),
            self.adopt("decoder", Flow(network, size) if is_flow else network),
        )
        # For a flow, one-hot choices must lie further apart than its noise is wide.
        self.units = self.adopt("units", ChunkUnits(parts.size, config.chunk, self.actions, 4 if is_flow else 1))
        self.smoothing = self.adopt("smoothing", Smoothing(reader, config.history))
        self.novelty = self.adopt("novelty", Novelty(parts.sketch_size))
        self.optimizer = FlatMuon(
            self.model.parameters(), network.matrices(), config.learning_rate, config.weight_decay, self.layers.is_half
        )
        self.training_state = {"optimizer": self.optimizer}

        has_queue = config.actions_played > 1
        self.carrier = Carrier.of(
            queued=int(has_queue),  # the actions that are left in the queue
            draw=int(is_flow or config.history > 1),  # the flow's row of noise, from 1. It is 0 as an episode starts.
            recent=(config.history - 1) * reader.embedded_size,
            memory=2 * config.cells,
            queue=has_queue * config.actions_played * self.actions.size,
        )

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return RolloutPlan()

    # Acting.

    def noise(self, count: int) -> np.ndarray:
        """A flow explores by other draws, which is `reshuffle`."""
        return self.actions.noise(self.rng, count, std=0.1) * (self.config.head != "flow")

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        return {"reshuffle": self.rng.integers(Flow.DRAWS, size=count)} if explore else {}

    def decide(self, inputs: Batch) -> Batch:
        return self.follow(inputs, self.encoder(inputs["obs"]), self.predict)

    @torch.no_grad()
    def follow(self, inputs: Batch, features: Tensor, plan: Callable[[Tensor, Tensor | None], Tensor]) -> Batch:
        """Takes the next action of a queue, which `plan` fills as `predict` does.

        With the input `has_actions`, every env's queue holds an action, so nothing is planned.
        """
        state = self.carrier.unpack(inputs["state"]) if self.carrier else {}
        context, after = self._read(features, state)
        if "has_actions" in inputs:
            queue = state["queue"]
        else:
            draw = after["draw"][:, 0].long() + inputs.get("reshuffle", 0) if "draw" in after else None
            queue = plan(context, draw).flatten(1)
            queue = torch.where(state["queued"] > 0, state["queue"], queue) if "queue" in state else queue
        output = queue[:, : self.actions.size]
        if "queue" in state:
            after["queue"] = torch.cat([queue[:, self.actions.size :], output], -1)
            after["queued"] = torch.where(state["queued"] > 0, state["queued"], self.config.actions_played) - 1
        action = self.actions.sample(self.actions.mask(output, inputs.get("obs_mask")), inputs["noise"])
        return {"action": self.actions.to_env(action)} | (
            {"next_state": self.carrier.pack(after)} if self.carrier else {}
        )

    def _read(self, features: Tensor, state: Batch) -> tuple[Tensor, Batch]:
        """The context of this step, and what the next needs of it."""
        recent, remembered, after = [latest := self.reader.embed(features)], None, {}
        if "draw" in state:  # the first observation picks the first row, in whole numbers, which round alike everywhere
            first = (features * 997).long().abs().sum(-1, keepdim=True)
            after["draw"] = (torch.where(state["draw"] > 0, state["draw"].long(), first) % Flow.DRAWS + 1).float()
        if "recent" in state:
            earlier = state["recent"].split(self.reader.embedded_size, -1)
            recent += [torch.where(state["draw"] > 0, embedded, latest) for embedded in earlier]
            after["recent"] = torch.cat(recent[:-1], -1)
        if "memory" in state:
            (remembered,), after["memory"] = self.reader.lstm(latest[None], state["memory"])
        return self.reader(recent, remembered), after

    def context_of(self, obs: Tensor, before: Tensor | None = None, after: Tensor | None = None) -> Tensor:
        """Of histories, [batch, history, ...], the latest first. A memory's state is given from before or after it."""
        recent = [self.reader.embed(self.encoder(each)) for each in obs.unbind(1)]
        if before is not None:
            _, after = self.reader.lstm(recent[0][None], before)
        return self.reader(recent, None if after is None else after[:, : self.config.cells])

    def predict(self, context: Tensor, draw: Tensor | None) -> Tensor:
        """The actions to play, [batch, step, size]: amounts in [-1, 1], and a score for each option of a choice."""
        if isinstance(self.head, Flow):
            assert draw is not None
            outputs = self.head.sample(self.smoothing(context), draw, self.config.noise_scale, self.config.flow_steps)
        else:
            outputs = self.head(self.smoothing(context))
        return self.units.to_actions(outputs, context)[:, : self.config.actions_played]

    @torch.no_grad()
    def remarks(self, obs: np.ndarray) -> dict[str, Any]:
        novelty = self.novelty(self.reader.parts.sketch(self.encoder(self.runtime.tensor(obs)))).item()
        return {"novelty": novelty, "unfamiliar": novelty > 1}

    # Training.

    def prepare(self, window: Batch) -> Batch:
        """The window is all the demonstrations. `obs` becomes [update, time, clip, ...]."""
        config, episodes, done = self.config, _Episodes.of(window), self.runtime.clock.train_iter
        rows, count = len(episodes.obs), self.reader.values.count
        if not done and (count.is_meta or not count):  # weights from another run keep that run's scales
            self._fit_scales(episodes)
        self.optimizer.scale_rate(max(min((done + 1) / _WARM_UP, 1 - done / config.total_updates(rows)), 0.01))

        clips = -(-config.batch_size // _TRAINED_A_CLIP) if config.cells else config.batch_size
        trained = self.runtime.tensor(self.rng.integers(rows, size=(config.update_per_collect, clips)))
        if config.cells:
            seen, trained, batches = self._clips(episodes, trained)
        else:
            seen, batches = episodes.around(trained, range(0, -config.history, -1)), {}
        batches["obs"] = episodes.obs[seen.transpose(1, 2)]
        batches["action"] = episodes.action[episodes.around(trained, range(config.chunk))]
        if isinstance(self.head, Flow):
            noise = self.rng.standard_normal((*trained.shape, self.head.draws.shape[1]), np.float32)
            batches |= self.runtime.batch({"noise": noise, "time": self.rng.random((*trained.shape, 1), np.float32)})
        if config.input_noise:
            noise = self.rng.standard_normal((*trained.shape, self.reader.size), np.float32)
            batches["input_noise"] = self.runtime.tensor(noise)
        return batches

    def _clips(self, episodes: _Episodes, rows: Tensor) -> tuple[Tensor, Tensor, Batch]:
        """For each row, its episode or as much of it as the memory is trained through, and some steps of that."""
        length = min(int((episodes.last - episodes.first).max()) + 1, self.config.clip_length)
        starts = episodes.first[rows].maximum(rows - length + 1)
        seen = episodes.around(starts, range(length))
        shares = self.runtime.tensor(self.rng.random((*rows.shape, _TRAINED_A_CLIP)))
        times = (shares * (seen[..., -1:] - starts[..., None] + 1)).long()
        clip = torch.arange(rows.shape[1], device=rows.device)[:, None]
        back = torch.arange(self.config.history, device=rows.device)[:, None, None]
        places = (times[:, None] - back).clamp(min=0) * rows.shape[
            1
        ] + clip  # in [time, clip], for each step of history
        return seen, (starts[..., None] + times).flatten(1), {"places": places.flatten(2)}

    def _fit_scales(self, episodes: _Episodes) -> None:
        parts, count = self.reader.parts, len(episodes.obs)
        rows = self.runtime.tensor(self.rng.permutation(count)[:_FITTED_ROWS])
        pieces = rows.split(max(_VALUES_AT_ONCE // self.encoder.size, 1))
        sketches = torch.cat([parts.sketch(self.encoder(episodes.obs[piece])) for piece in pieces])
        before = (episodes.obs[episodes.around(piece, range(-1, 0))[:, 0]] for piece in pieces)
        values, previous = sketches[:, : parts.size], torch.cat([parts.values(self.encoder(obs)) for obs in before])
        self.reader.fit(values, previous, (self.encoder(episodes.obs[piece]) for piece in pieces))
        self.units.fit(self.reader.values(values), self._chunks(episodes, rows, self.units))
        self.smoothing.fit(self.reader.values(values), episodes.first[rows])
        self.novelty.fit(sketches, parts.sketch_scale(sketches), 10 * episodes.first[rows] + 10 * rows // count)

    def fit_units(self, units: ChunkUnits, window: Batch) -> None:
        """Fit other units than its own, to the window that it has been trained on."""
        episodes = _Episodes.of(window)
        rows = self.runtime.tensor(self.rng.permutation(len(episodes.obs))[:_FITTED_ROWS])
        pieces = rows.split(max(_VALUES_AT_ONCE // self.encoder.size, 1))
        values = torch.cat([self.reader.parts.values(self.encoder(episodes.obs[piece])) for piece in pieces])
        units.fit(self.reader.values(values), self._chunks(episodes, rows, units))

    def _chunks(self, episodes: _Episodes, rows: Tensor, units: ChunkUnits) -> Tensor:
        return self.actions(episodes.action[episodes.around(rows, range(units.shape[0]))])

    def update(self, batch: Batch) -> Batch:
        embedded, remembered = self.reader.embed(self.encoder(batch["obs"])), None
        if self.reader.lstm:
            outputs, _ = self.reader.lstm(embedded, embedded.new_zeros(embedded.shape[1], 2 * self.config.cells))
            remembered = outputs.flatten(0, 1)[batch["places"][0]]
            embedded = embedded.flatten(0, 1)[batch["places"]]
        context = self.reader(embedded.unbind(), remembered)
        if "input_noise" in batch:
            context = context + self.config.input_noise * self.smoothing.noise_scale * batch["input_noise"]
        target = self.units.from_actions(self.actions(batch["action"]), context.detach())
        context = self.smoothing(context)
        if isinstance(self.head, Flow):
            loss = self.head.loss(context, target, batch["noise"], batch["time"])
        else:
            output, target = (rows.unflatten(1, self.units.shape) for rows in (self.head(context), target))
            loss = self.actions.cloning_error(output, target).mean()
        self.optimizer.step(loss)
        return {"total_loss": loss}
