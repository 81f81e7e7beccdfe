"""RL over chunks of actions, which starts as the cloner `sequence_bc`, and keeps that clone to fall back on.

Critics value a whole chunk (Li et al., 2025), and pick among the clone's chunks and an actor's (Hu et al., 2023). The
actor copies the replayed chunks, each moved a short way up the critics' slope. So it never strays far from the steps
that the critics know, whatever the scale of the rewards.
"""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch, Clock, Columns, ReplayPlan
from ding.model.chunk_critics import ChunkCritics
from ding.model.moments import RunningMoments
from ding.model.sequences import ChunkUnits, Flow
from ding.policy.base import Policy
from ding.policy.batches import td_priorities, window_masks
from ding.policy.exploration import epsilon_noise
from ding.policy.improving.chunk_windows import ChunkWindow
from ding.policy.offline.sequence_bc import ClonerSettings, SequenceBCConfig, SequenceBCPolicy
from ding.policy.replay_config import AdamSettings, decay_setting, target_theta_setting
from ding.policy.schedules import decay_rates
from ding.rl_utils.losses import weighted_mean

_STRIDE = 61  # between the rows of a flow's table of noise that one choice samples from
_CLIP = 10.0  # in standard deviations


@dataclass(frozen=True, kw_only=True)
class SequenceRLConfig(ClonerSettings, AdamSettings):
    clone_updates: int | None = default(  # type: ignore[assignment]
        None, "Updates of the clone. None follows the root of the recorded steps, and 0 starts from nothing."
    )
    clone_batch_size: int = setting("warm_start.batch_size", 256, "Steps in one update of the clone.", at_least=1)
    size: int = setting("model.head_hidden_size", 128, "The width of the actor and of each critic.", at_least=1)
    samples: int = setting("model.sample_num", 4, "How many of a flow's chunks the critics choose among.", at_least=1)
    reach: float = setting(
        "learn.reach", 0.3, "How far the actor departs from replayed amounts, in the actions' deviations.", at_least=0
    )
    selectivity: float = setting(
        "learn.selectivity", 0.0, "How much more the actor copies the chunks that were better than its own.", at_least=0
    )
    follows_replay: bool = setting(
        "learn.bootstrap_replayed", True, "Bootstrap from the chunk that came next, where it beats the actor's."
    )
    waiting: int = setting("learn.waiting_updates", 2000, "Until so many updates, only the clone acts.", at_least=0)
    least_value: float | None = setting(
        "learn.least_value", None, "A floor for the values that are bootstrapped from: 0 if no reward is negative."
    )
    learning_rate: float = default(1e-3, "The critics' learning rate.")
    learning_rate_policy: float = setting("learn.learning_rate_policy", 3e-4, "The actor's learning rate.", at_least=0)
    target_theta: float = target_theta_setting("learn.target_theta", 0.01)
    decay_updates: int | None = decay_setting()
    noise_sigma: float | None = setting(
        "collect.noise_sigma",
        None,
        "The deviation of the noise on amounts, which is held for a chunk. None is 0.3, or 0.05 with a flow.",
        at_least=0,
    )
    epsilon: float = setting("collect.epsilon", 0.05, "The chance of a random choice.", at_least=0, at_most=1)
    nstep: int = default(3, "Rewards summed before bootstrapping. They are at least those of a chunk.")
    batch_size: int = default(128)
    update_per_collect: int = default(20)
    n_sample: int = default(40)
    random_collect_size: int = default(2000)
    replay_buffer_size: int = default(300_000)

    unroll = 1  # each step starts a window

    @property
    def cloner(self) -> SequenceBCConfig:
        shared = {field.name: getattr(self, field.name) for field in fields(ClonerSettings)}
        shared |= {"batch_size": self.clone_batch_size, "clone_updates": 0, "updates": self.clone_updates or None}
        return replace(SequenceBCConfig(**shared), obs_norm=False)  # it standardises its inputs itself

    @property
    def window(self) -> ChunkWindow:
        return ChunkWindow(self.history, self.actions_played, max(self.nstep, self.actions_played))

    def problems(self) -> list[str]:
        problem = (
            "With model.memory_size, only the policy's own steps hold what it remembered. Set collect.dataset_share=0, "
            "and use no hindsight replay."
        )
        return super().problems() + [problem] * bool(self.cells and (self.replays_dataset or self.hindsight))


@POLICY_REGISTRY.register("sequence_rl")
class SequenceRLPolicy(Policy[SequenceRLConfig]):
    """RL over chunks of any actions, from a clone of demonstrations."""

    Config = SequenceRLConfig
    sample_format = "sequences"
    stochastic = False
    learns_off_policy = heeds_masks = True

    def build(self) -> None:
        config, actions = self.config, self.actions
        self.clone = SequenceBCPolicy(config.cloner, self.spec, replace(self.runtime, clock=Clock()))
        self.adopt("clone", self.clone.model)
        self.encoder = self.model["encoder"] = self.clone.encoder
        self.carrier, reader, played = self.clone.carrier, self.clone.reader, config.actions_played
        # A flow is chosen where the demonstrations are many and fine, so it is moved in finer units than they vary in.
        self._is_flow = isinstance(self.clone.head, Flow)
        units = ChunkUnits(reader.parts.size, played, actions, least_share=0.1 if self._is_flow else 1.0)
        self.units, self.moments = self.adopt("units", units), self.adopt("moments", RunningMoments(reader.size))

        layers, hidden = replace(self.layers, activation=nn.ReLU(), layer_norm=True), [config.size] * 2
        self.actor = self.adopt("actor", layers.mlp([reader.size, *hidden, played * actions.size]))
        self.critics = self.adopt("critics", ChunkCritics(layers, reader.size, hidden, units))
        self.model.register_buffer("is_trusted", torch.zeros((), dtype=torch.bool, device=self.runtime.device))
        self.actor_optimizer = FlatAdam(
            self.actor.parameters(), config.learning_rate_policy, max_norm=config.max_grad_norm
        )
        self.critic_optimizer = FlatAdam(self.critics.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
        self.target = Target(self.critics, self.critic_optimizer)
        self.training_state = {
            "target_model": self.target,
            "optimizer_policy": self.actor_optimizer,
            "optimizer_q": self.critic_optimizer,
        }

    def start_from(self, demonstrations: Batch) -> float:
        """Train the clone on all the recorded steps, in order, and return its last loss. It is then frozen."""
        clone, loss = self.clone, torch.zeros(1)
        while clone.runtime.clock.train_iter < clone.config.total_updates(len(demonstrations["obs"])):
            loss = clone.learn(demonstrations)["total_loss"]
        clone.fit_units(self.units, demonstrations)
        return loss.mean().item()

    @property
    def is_trusted(self) -> Tensor:
        """Whether the critics have waited long enough to choose. It is saved with the weights."""
        return self.model.get_buffer("is_trusted")

    def observe(self, steps: Columns) -> None:
        self.act.needs_mask |= "obs_mask" in steps  # the clone's scales stay as they are

    # Acting.

    def noise(self, count: int) -> np.ndarray:
        """That of choices. Amounts get theirs once a chunk, as `nudge`."""
        return epsilon_noise(self.rng, count, self.actions.size, self.config.epsilon) * self.units.is_choice

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        if not explore:
            return {}
        sigma = (0.05 if self._is_flow else 0.3) if self.config.noise_sigma is None else self.config.noise_sigma
        nudge = sigma * self.rng.standard_normal((count, self.actions.size), np.float32)
        return self.clone.extra_inputs(count, explore) | {"nudge": nudge}

    def decide(self, inputs: Batch) -> Batch:
        decision = self.clone.follow(inputs, self.encoder(inputs["obs"]), partial(self._plan, inputs))
        if self.carrier and self.config.cells and "nudge" in inputs:
            decision["memory"] = self.carrier.unpack(decision["next_state"])["memory"].clone()
        return decision

    def _plan(self, inputs: Batch, context: Tensor, draw: Tensor | None) -> Tensor:
        """The clone's first chunk, unless the critics are trusted by now, and both find another one better."""
        count = self.config.samples if self._is_flow else 1
        places = torch.arange(count + 1, device=context.device)[:, None]
        draws = None if draw is None else (draw + _STRIDE * places[:count]).flatten()
        cloned, seen = self.clone.predict(context.repeat(count, 1), draws), self._seen(context)
        chunks = torch.cat([cloned.unflatten(0, (count, -1)), self.units.to_actions(self.actor(seen), context)[None]])
        values = self._values(self.critics, seen, context, self._taken(chunks, inputs.get("obs_mask")))
        gains = (values - values[:, :1]).amin(0)
        chunk = (chunks * (places == gains.argmax(0) * self.is_trusted)[..., None, None]).sum(0)
        if "nudge" not in inputs:
            return chunk
        return chunk + (self.units.scale * self.units.is_amount).view(self.units.shape) * inputs["nudge"][:, None]

    def _seen(self, context: Tensor) -> Tensor:
        """What the actor and the critics read."""
        return self.moments(self.clone.smoothing(context)).clamp(-_CLIP, _CLIP)

    def _masked(self, chunks: Tensor, legal: Tensor | None) -> Tensor:
        """Only the first step's legal actions are known."""
        if legal is None:
            return chunks
        return torch.cat([self.actions.mask(chunks[..., :1, :], legal[:, None]), chunks[..., 1:, :]], -2)

    def _taken(self, chunks: Tensor, legal: Tensor | None) -> Tensor:
        """The encoded actions that an env would be given."""
        return self.actions.encode(self.actions.to_env(self.actions.greedy(self._masked(chunks, legal))))

    def _values(self, critics: nn.Module, seen: Tensor, context: Tensor, chunks: Tensor) -> Tensor:
        """From encoded chunks, [candidate, batch, step, size], to [critic, candidate, batch]."""
        return critics(seen, torch.stack([self.units.from_actions(chunk, context) for chunk in chunks]))

    # Learning.

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.config.ring(self.config.window.length, lookback=self.config.history - 1)

    def prepare(self, window: Batch) -> Batch:
        """The clone is frozen, so it turns observations into contexts here, once."""
        config, clone = self.config, self.clone
        rows = config.window.transitions(window, window_masks(window, config), config.discount_factor)
        rows["context"] = clone.context_of(rows.pop("obs"), after=rows.pop("memory", None))
        rows["next_context"] = clone.context_of(rows.pop("next_obs"), before=rows.pop("last_memory", None))
        self.moments.update(clone.smoothing(rows["context"][: config.batch_size]))
        return {name: column.unflatten(0, (-1, config.batch_size)) for name, column in rows.items()}

    def run_updates(self, batches: Batch) -> Batch:
        decay_rates(self.runtime.clock, self.config.decay_updates, self.actor_optimizer, self.critic_optimizer)
        self.is_trusted.fill_(self.runtime.clock.train_iter >= self.config.waiting)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        context, units = batch["context"], self.units
        mean = partial(weighted_mean, weight=batch["weight"] / batch["weight"].mean() if "weight" in batch else None)
        output = self.actor(seen := self._seen(context))
        proposed = self._masked(units.to_actions(output, context), batch.get("obs_mask"))

        # The critics learn the replayed chunk's value. Where its episode ended early, the actor's steps fill it.
        own, replayed = self._taken(proposed.detach(), None), self.actions(batch["action"])
        taken = units.from_actions(torch.where(batch["is_taken"][..., None], replayed, own), context)
        values = self.critics(seen, taken[None])[:, 0]
        error = values - self._target(batch)

        # The actor copies that chunk, the more so if it was better than its own, and leans up the critics' slope.
        expected = units.from_actions(self.actions.expected(proposed), context)
        own_values = self.critics(seen, (point := expected.detach().requires_grad_())[None])[:, 0]
        (slope,) = torch.autograd.grad(own_values.sum(), point)
        advantage = (values - own_values).detach().mean(0)
        liking = 2 * (self.config.selectivity * advantage / (mean(advantage.abs()) + 1e-12)).sigmoid()
        errors = self.actions.cloning_error(*(rows.unflatten(1, units.shape) for rows in (output, taken))).mean(-1)
        steepness = slope.square().mean(-1).sqrt()
        direction = 2 * slope / (steepness + mean(steepness) + 1e-12)[:, None]  # about 1 in size, and less where flat
        gain = direction * torch.where(units.is_amount, 2 * self.config.reach * output, self.actions.size * expected)

        self.actor_optimizer.step(mean(liking * errors - gain.mean(-1)))
        self.critic_optimizer.step(critic_loss := mean(error.square()))
        self.target.follow(self.config.target_theta)
        metrics = {"critic_loss": critic_loss, "cloning_loss": errors.mean(), "q_value": values.mean()}
        return metrics | td_priorities(error.abs().mean(0), batch)

    @torch.no_grad()
    def _target(self, batch: Batch) -> Tensor:
        """The chunk that came next stands in for the clone's, which would be costly to sample here."""
        context = batch["next_context"]
        output = self.actor(seen := self._seen(context))
        own = self._taken(self.units.to_actions(output, context), batch.get("next_obs_mask"))
        chunks = [own]
        if self.config.follows_replay:
            chunks.append(torch.where(batch["has_next"][:, None, None], self.actions(batch["next_action"]), own))
        value = self._values(self.target.network, seen, context, torch.stack(chunks)).amin(0).amax(0)
        floor = self.config.least_value
        return batch["reward"] + batch["discount"] * (value if floor is None else value.clamp(min=floor))
