"""PDEIL (Liu et al., 2021): r = rho_E(s) * pi_E(a | s) / (alpha * rho_E(s) + (1 - alpha) * rho_pi(s)), in logs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Fields
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos
from ding.data.replay.view import ReplayView
from ding.model.mixture import GaussianMixture
from ding.reward_model.base import Cadence, Context
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel, refuse_images


@dataclass(frozen=True, kw_only=True)
class PDEILConfig(ImitationConfig):
    alpha: float = setting(
        "alpha", 0.5, "The weight of the expert's density in the blend that the reward divides by.", above=0, below=1
    )
    discrete_action: bool | None = setting(
        "discrete_action", None, "True classifies actions; False takes them for Gaussian. None follows the env."
    )
    components: int = setting("components", 8, "Gaussians in each density; the paper has 1.", at_least=1)
    ridge: float = setting(
        "ridge",
        0.1,
        "A share of the expert's variance that is added to each variance, to keep densities finite.",
        above=0,
    )
    target_new_data_count: int = setting("target_new_data_count", 256, "Env steps between refits.", at_least=1)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        found = super().mismatches(spec) + refuse_images("pdeil", spec)
        if self.discrete_action and spec.action_space.shape != ():
            found.append(f"discrete_action is True, but the env {spec.name} has {spec.action_space}.")
        if self.state_only:
            found.append("state_only cannot be: PDEIL models the expert's actions. Use gail, pwil or red.")
        return found


@REWARD_MODEL_REGISTRY.register("pdeil")
class PDEIL(ImitationModel[PDEILConfig]):
    """Imitation by density estimates: mixtures of Gaussians, the agent's refitted as it learns."""

    Config = PDEILConfig
    EXPERT_ROWS, AGENT_ROWS = 10_000, 1024

    def __init__(self, config: PDEILConfig, context: Context) -> None:
        super().__init__(config, context)
        actions, states = self.features.actions, self.features.state_size
        self.discrete = actions.enumerable and config.discrete_action is not False
        # With discrete actions, each action has its own components over states: a generative classifier.
        self.classes = actions.size if self.discrete else 1
        joint = GaussianMixture(config.components * self.classes, states if self.discrete else self.features.size)
        self.expert_density = self.adopt("expert", joint)
        self.agent_density = self.adopt("agent", GaussianMixture(config.components, states))
        self.log_scale = self.keep("log_scale", torch.zeros(()))
        self._cadence, self._refits = Cadence(config.target_new_data_count), 0
        self.running_state = {"cadence": self._cadence, "refits": Fields(self, "_refits")}

    def fit(self, demos: Demos) -> None:
        expert = self.expert_steps(self.rng.permutation(len(demos))[: self.EXPERT_ROWS])
        inputs, allowed = self._inputs(expert)
        self.expert_density.start(inputs, self.config.ridge, self.rng, allowed)
        self.expert_density.improve(inputs, self.config.ridge, 30, allowed)
        if not self.discrete:  # a density has units: make that of a typical expert action 1
            log_joint, log_state = self._expert_log_densities(expert)
            self.log_scale.copy_((log_joint - log_state).median())

    def observe_round(self, steps: Columns) -> None:
        super().observe_round(steps)
        self._cadence.add(steps)

    def train(self, replay: ReplayView) -> Batch:
        """A few steps of EM. They need a Cholesky factor, so they are not captured."""
        if not self._cadence.take() and self._refits:
            return {}
        states = self.features.state(replay.sample(self.AGENT_ROWS, ["obs"])["obs"])
        if self._refits % 20 == 0:  # EM alone would not move a component to where the agent has newly gone
            self.agent_density.start(states, self.config.ridge, self.rng)
        self._refits += 1
        return {"agent_log_likelihood": self.agent_density.improve(states, self.config.ridge, 3)}

    def reward(self, steps: Batch) -> Tensor:
        log_joint, log_expert = self._expert_log_densities(steps)
        log_agent = self.agent_density(self.features.state(steps["obs"])).logsumexp(-1)
        alpha = self.config.alpha
        log_blend = torch.stack([log_expert + math.log(alpha), log_agent + math.log(1 - alpha)]).logsumexp(0)
        log_action = (log_joint - log_expert - self.log_scale).clamp(max=0)
        return (log_action + log_expert - log_blend).exp()

    def _inputs(self, steps: Batch) -> tuple[Tensor, Tensor | None]:
        """What the expert's mixture models, and which of its components each row may come from."""
        if not self.discrete:
            return self.features(steps), None
        one_hot = self.features.actions(steps["action"])
        return self.features.state(steps["obs"]), torch.cat([one_hot] * self.config.components, -1)

    def _expert_log_densities(self, steps: Batch) -> tuple[Tensor, Tensor]:
        """log rho_E(s, a) and log rho_E(s)."""
        inputs, allowed = self._inputs(steps)
        by_state = self.expert_density(inputs[..., : self.features.state_size])
        joint = self.expert_density(inputs) if allowed is None else GaussianMixture.only(by_state, allowed)
        return joint.logsumexp(-1), by_state.logsumexp(-1)
