"""SQIL (Reddy et al., 2020): half of each batch is the expert's, at reward 1, and half the agent's, at 0."""

from dataclasses import dataclass

from torch import Tensor

from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Batch
from ding.data.replay.expert_mix import ExpertMix
from ding.data.replay.ring import Replay, RingReplay
from ding.reward_model.base import PolicyTraits
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel


@dataclass(frozen=True, kw_only=True)
class SQILConfig(ImitationConfig):
    def mismatches(self, spec: EnvSpec, policy: PolicyTraits) -> list[str]:
        found = super().mismatches(spec, policy)
        if not policy.learns_off_policy:
            found.append(
                f"type 'sqil' trains on the expert's steps, which {policy.name!r} cannot. Use DQN, SAC or TD3."
            )
        if self.state_only:
            found.append("state_only cannot be: SQIL trains on the expert's actions. Use gail, pwil or red.")
        return found


@REWARD_MODEL_REGISTRY.register("sqil")
class SQIL(ImitationModel[SQILConfig]):
    """Imitation by Q-learning on a mix of expert and agent steps. It learns no reward that could be saved."""

    Config = SQILConfig
    portable = False

    def wrap(self, replay: Replay) -> Replay:
        assert isinstance(replay, RingReplay)
        return ExpertMix(replay, self.demos, self.rng, self.runtime.tensor)

    def reward(self, steps: Batch) -> Tensor:
        return steps["expert"].float()
