"""QMIX (Rashid et al., 2018) and VDN (Sunehag et al., 2018): Q-learning for a team, on a mix of its agents' values."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from ding.accel.flat import FlatAdam, Target
from ding.config.settings import default, setting
from ding.core.observations import Packer
from ding.core.packed import as_floats
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.teams import ACTING
from ding.core.types import Batch
from ding.model.mixing import MonotonicMixer
from ding.model.spaces import ObservationEncoder
from ding.policy.base import Policy
from ding.policy.batches import n_step_batches, td_priorities
from ding.policy.config import PolicyConfig, QNetworkSettings
from ding.policy.replay_config import AdamSettings, EpsilonSettings, decay_setting, target_theta_setting
from ding.policy.schedules import decay_rates
from ding.policy.team.policy import TeamPolicy
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.policy.value.r2d2 import R2D2Config, R2D2Policy
from ding.rl_utils.agents import as_rows
from ding.rl_utils.losses import weighted_mean
from ding.rl_utils.returns import td_target


@dataclass(frozen=True, kw_only=True)
class QMIXConfig(QNetworkSettings, EpsilonSettings, AdamSettings):
    has_mixer: bool = setting(
        "model.mixer", True, "Mix the agents' values by a network. False sums them, which is VDN."
    )
    mixer_size: int | None = setting(
        "model.mixer_hidden_size", None, "The mixer's width. None is the encoder's last width.", at_least=1
    )
    encoder: tuple[int, ...] | None = default(None, key="model.hidden_size_list")
    dueling: bool = default(False)
    unroll: int = setting(
        "collect.unroll_len", 1, "Steps in a sequence. Above 1, each agent has an LSTM as its memory.", at_least=1
    )
    burn_in: int = setting("burnin_step", 0, "With a memory, earlier steps that only warm up its state.", at_least=0)
    double_q: bool = setting(
        "learn.double_q", True, "The trained network picks the next action, and the target values it."
    )
    target_theta: float = target_theta_setting("learn.target_update_theta", 0.008)
    decay_updates: int | None = decay_setting()
    discount_factor: float = default(0.99, key="learn.discount_factor")
    learning_rate: float = default(5e-4)
    max_grad_norm: float | None = default(100.0, key="learn.clip_value")
    update_per_collect: int = default(20)
    batch_size: int = default(32, "Sequences in one update.")
    n_sample: int = default(32, "Each round collects as many env steps as this many sequences hold.")
    replay_buffer_size: int = default(5000, "The replay buffer keeps as many env steps as this many sequences hold.")
    eps_start: float = default(1.0)
    eps_end: float = default(0.05)
    eps_decay: float = default(5e4)

    fixed = {"model.lstm_type": ("gru", "normal", "pytorch")}  # noqa: RUF012

    def round_length(self, envs: int) -> int:
        return -(-self.n_sample * self.unroll // envs)

    def overflows(self, envs: int) -> list[str]:
        return self.for_agents(1).overflows(envs)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return [f"policy.type 'qmix' needs a team, but the env {spec.name} has one agent. Use 'dqn' or 'r2d2'."]

    def problems(self) -> list[str]:
        is_idle = self.burn_in > 0 and self.unroll == 1
        return super().problems() + ["burnin_step needs a memory. Set policy.collect.unroll_len above 1."] * is_idle

    def for_agents(self, count: int, privileged: tuple[str, ...] = ()) -> PolicyConfig:
        """That of `dqn`, or with a memory, of `r2d2`."""
        own: Any = super().for_agents(count)
        section: Any = DQNConfig if self.unroll == 1 else R2D2Config
        values = {field.name: getattr(own, field.name) for field in fields(section) if hasattr(own, field.name)}
        return section(**values | {"replay_buffer_size": self.replay_buffer_size * self.unroll})


@POLICY_REGISTRY.register("qmix")
class QMIXPolicy(TeamPolicy):
    """QMIX or VDN, for a team whose actions are choices. It learns from the team's reward."""

    Config = QMIXConfig
    stochastic = False
    learns_off_policy = heeds_masks = True

    config: QMIXConfig

    def build(self) -> None:
        super().build()
        config, whole = self.config, self.layout.whole_space
        self._first = next(iter(self.members.values()))
        self._optimizers = [member.optimizer for member in self.members.values()]
        self._targets = [member.target for member in self.members.values()]
        self.mixer = self.lagging_mixer = None
        if config.has_mixer:
            self._is_float = Packer(whole).dtype.kind == "f"
            self.state_encoder = self.adopt(
                "state_encoder", ObservationEncoder(replace(self.spec, observation_space=whole), config.obs_norm)
            )
            layers = replace(self.layers, images=self.state_encoder.images)
            width = config.mixer_size or self._first.layers.widths(config.encoder)[-1]
            encoder = config.encoder if self._first.encoder.images else None
            mixer = MonotonicMixer(layers, self.state_encoder.size, encoder, len(self.spec.agents), width)
            self.mixer = self.adopt("mixer", mixer)
            self.optimizer = FlatAdam(mixer.parameters(), config.learning_rate, max_norm=config.max_grad_norm)
            self._optimizers.append(self.optimizer)
            self._targets.append(target := Target(mixer, self.optimizer))
            self.lagging_mixer = target.network
            self.training_state |= {"target_mixer": target, "optimizer_mixer": self.optimizer}

    def make_member(self, config: PolicyConfig, spec: EnvSpec) -> Policy:
        return (DQNPolicy if self.config.unroll == 1 else R2D2Policy)(config, spec, self.runtime)

    def observe(self, steps: Any) -> None:
        super().observe(steps)
        if self.mixer is not None and self.config.obs_norm:
            self.state_encoder.update(self._state(self.runtime.tensor(steps["obs"])))

    def _state(self, obs: Tensor) -> Tensor:
        return as_floats(self.layout.whole(obs)) if self._is_float else self.layout.whole(obs)

    learn = Policy.learn
    executor = Policy.executor

    def prepare(self, window: Batch) -> Batch:
        """The team's batches, and each member's under its name. They hold the same steps, in the same order."""
        batches: Batch = {}
        for kind, member in self.members.items():
            steps = kind.split(window)
            if member.recurrence:
                steps["has_joined"] = kind.status(window["obs"]) == ACTING
                steps["has_joined_next"] = kind.status(window["next_obs"]) == ACTING
            batches |= kind.named(member.prepare(as_rows(steps)))
        if not (recurrence := self._first.recurrence):
            return n_step_batches(window, self.config) | batches
        own = {name: column for name, column in window.items() if column.ndim == 2 or name in ("obs", "next_obs")}
        any_action = next(iter(self.members)).actions(window["action"])[:, :, 0]
        return recurrence.batches(own | {"action": any_action}, self.config.batch_size) | batches

    def run_updates(self, batches: Batch) -> Batch:
        decay_rates(self.runtime.clock, self.config.decay_updates, *self._optimizers)
        return super().run_updates(batches)

    def update(self, batch: Batch) -> Batch:
        obs, next_obs = self._now_and_next(batch)
        taken, later = list[Tensor](), list[Tensor]()
        for kind, member in self.members.items():
            values = member.taken_and_next(kind.own_columns(batch), self.config.double_q)
            for found, value, seen in zip((taken, later), values, (obs, next_obs), strict=True):
                found.append(value.unflatten(-1, (-1, kind.count)) * (kind.status(seen) == ACTING))

        with torch.no_grad():
            next_value = self.mix(self.lagging_mixer, torch.cat(later, -1), next_obs)
        values = torch.cat(taken, -1).detach().requires_grad_()
        value = self.mix(self.mixer, values, obs)
        error = value - td_target(batch["reward"], batch["discount"], next_value)
        loss = weighted_mean(error.square(), batch.get("weight"))

        # Each network has its own optimiser, so the chain rule is applied by hand where the members meet the mixer.
        slopes = torch.autograd.grad(loss, values, retain_graph=True)[0]
        if self.mixer is not None:
            self.optimizer.step(loss)
        for (kind, member), own in zip(self.members.items(), taken, strict=True):
            member.optimizer.step((own * slopes[..., kind.places]).sum())
        for target in self._targets:
            target.follow(self.config.target_theta)
        priorities = self._first.recurrence.priorities if self._first.recurrence else td_priorities
        return {"total_loss": loss, "q_value": weighted_mean(value, batch.get("share"))} | priorities(error, batch)

    def _now_and_next(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The team's observations at the trained steps, and at those that their targets rest on."""
        if not (recurrence := self._first.recurrence):
            return batch["obs"], batch["next_obs"]
        obs = batch["obs"][self.config.burn_in :]
        return recurrence.trained(obs), recurrence.bootstrapped(obs, batch)

    def mix(self, mixer: Any, values: Tensor, obs: Tensor) -> Tensor:
        return values.sum(-1) if mixer is None else mixer(values, self.state_encoder(self._state(obs)))
