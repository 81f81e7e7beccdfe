"""Soft actor-critic with memory (Ni et al., 2022): the actor and the critics each have an LSTM of their own.

The update is that of `sac.py`. This file changes what its networks see: the episode so far, not the latest step.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ding.config.settings import default, setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch, ReplayPlan
from ding.model.distributions import SoftDistribution
from ding.model.recurrent import Memory
from ding.policy.actor_critic.sac import Contexts, SACPolicy, SoftSettings
from ding.policy.config import needs_actions
from ding.policy.recurrent import Recurrence, SequenceSettings


@dataclass(frozen=True, kw_only=True)
class RecurrentSACConfig(SoftSettings, SequenceSettings):
    unroll: int = setting("model.max_seq_len", 20, "Trained steps in a sequence.", at_least=1)
    burn_in: int = setting(
        "other.replay_buffer.replay_burn_in",
        0,
        "Steps before a sequence's trained steps, which only warm up the LSTM's state.",
        at_least=0,
    )
    random_collect_size: int = default(1000)
    batch_size: int = default(32, "Sequences in one update.")
    replay_buffer_size: int = default(100_000)
    n_sample: int = default(8)
    importance_weights: bool = default(True)
    policy_lstm: bool = setting("model.policy_model.use_lstm", True, "False leaves the actor without memory.")
    policy_cells: int = setting("model.policy_model.lstm_cell_size", 64, "The size of the actor's LSTM.", at_least=1)
    policy_embedding: tuple[int, ...] | None = setting(
        "model.policy_model.fcnet_hiddens",
        None,
        "Layer widths before the actor's LSTM. None is [32] for vectors.",
        at_least=1,
    )
    policy_head: tuple[int, ...] = setting(
        "model.policy_model.post_fcnet_hiddens", (64, 64), "Layer widths after the actor's LSTM.", at_least=1
    )
    policy_prev_action: bool = setting(
        "model.policy_model.lstm_use_prev_action", True, "The actor's LSTM reads the last action."
    )
    policy_prev_reward: bool = setting(
        "model.policy_model.lstm_use_prev_reward", False, "The actor's LSTM reads the env's last reward."
    )
    q_lstm: bool = setting("model.q_model.use_lstm", True, "False leaves the critics without memory.")
    q_cells: int = setting("model.q_model.lstm_cell_size", 64, "The size of the critics' LSTM.", at_least=1)
    q_embedding: tuple[int, ...] | None = setting(
        "model.q_model.fcnet_hiddens",
        None,
        "Layer widths before the critics' LSTM. None is [32] for vectors.",
        at_least=1,
    )
    q_head: tuple[int, ...] = setting(
        "model.q_model.post_fcnet_hiddens", (64, 64), "Layer widths after the critics' LSTM.", at_least=1
    )
    q_prev_action: bool = setting(
        "model.q_model.lstm_use_prev_action", True, "The critics' LSTM reads the last action."
    )
    q_prev_reward: bool = setting(
        "model.q_model.lstm_use_prev_reward", False, "The critics' LSTM reads the env's last reward."
    )

    no_effect = (*SoftSettings.no_effect, "model.action_space")

    @property
    def span(self) -> dict[str, int]:
        own = {"other.replay_buffer.replay_burn_in": self.burn_in, "model.max_seq_len": self.unroll}
        return own | super().span

    @property
    def reads_reward(self) -> str | None:
        uses = {"policy": self.policy_lstm and self.policy_prev_reward, "q": self.q_lstm and self.q_prev_reward}
        return next((f"model.{name}_model.lstm_use_prev_reward" for name, used in uses.items() if used), None)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return needs_actions(spec, "discrete", "continuous") or super().mismatches(spec)


@POLICY_REGISTRY.register("rnn_sac")
class RecurrentSACPolicy(SACPolicy):
    """Recurrent soft actor-critic, for Discrete actions or a bounded Box."""

    Config = RecurrentSACConfig
    model_adapters = {}  # noqa: RUF012
    sample_format = "sequences"
    has_log_prob = False  # a single step does not show what the actor remembered

    config: RecurrentSACConfig
    recurrence: Recurrence

    def build(self) -> None:
        super().build()
        self.recurrence = Recurrence(self.actor.torso, self.config, self.actions, self.runtime)

    def torsos(self) -> list[tuple[nn.Module, list[int]]]:
        return [self._torso("policy"), self._torso("q")]

    def _torso(self, name: str) -> tuple[Memory, list[int]]:
        lstm, cells, embedding, head, prev_action, prev_reward = (
            getattr(self.config, f"{name}_{key}")
            for key in ("lstm", "cells", "embedding", "head", "prev_action", "prev_reward")
        )
        reads = range(0 if prev_action else self.actions.size, self.actions.size + prev_reward)
        memory = Memory(self.layers, [self.encoder.size, *self.layers.widths(embedding, [32])], cells * lstm, reads)
        return memory, [memory.size, *head]

    def distribution(self, features: Tensor, legal: Tensor | None = None) -> SoftDistribution:
        """The features have been through the actor's torso, which is the memory."""
        return self.distribution_at(features, legal)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        context, next_state = self.recurrence.step(self.encoder(inputs["obs"]), inputs)
        action = self.actions.to_env(self.distribution(context, inputs.get("obs_mask")).sample(inputs["noise"]))
        return self.recurrence.decision(action, next_state, inputs)

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        return self.recurrence.replay_plan()

    def prepare(self, window: Batch) -> Batch:
        return self.with_noise(self.recurrence.batches(window, self.config.batch_size))

    def contexts(self, batch: Batch) -> Contexts:
        """The critics' LSTM sees only the past: the action that they judge joins after it. They start from zero."""
        recurrence, features = self.recurrence, self.encoder(batch["obs"])
        actor = recurrence.unroll(self.actor.torso, features, batch)
        critic = recurrence.unroll(self.critics.torso, features, batch, stored=False)
        with torch.no_grad():
            target = recurrence.unroll(self.target.network.torso, features, batch, stored=False)
        return Contexts(
            actor=recurrence.trained(actor),
            critic=recurrence.trained(critic),
            next_actor=recurrence.bootstrapped(actor, batch),
            next_target=recurrence.bootstrapped(target, batch),
        )
