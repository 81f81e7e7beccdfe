"""Pure maths on tensors: returns, advantages and losses."""

from ding.rl_utils.ppo import PpoLossConfig, PpoLossResult, ppo_clipped_policy, ppo_clipped_policy_backward, ppo_loss

__all__ = ["PpoLossConfig", "PpoLossResult", "ppo_clipped_policy", "ppo_clipped_policy_backward", "ppo_loss"]
