"""GRPO's clipped loss over completion tokens (Shao et al., 2024), and the ways to add it up."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ding.llm.causal import token_logps
from ding.llm.config import AggregationMode, GRPOConfig
from ding.llm.function_registry import register_policy_loss_fn
from ding.rl_utils.losses import kl_estimate

_KL_KINDS = {"kl": "k1", "mse_kl": "k2", "low_var_kl": "k3"}


class Example(NamedTuple):
    """What a loss function is handed. The columns of completions are as wide as their budget."""

    prompt_ids: Tensor  # padded on the left
    completion_ids: Tensor
    completion_mask: Tensor
    advantages: Tensor  # [row]
    ref_per_token_logps: Tensor | None
    old_per_token_logps: Tensor | None  # None is the model's own


def averaged_over(mask: Tensor, mode: AggregationMode) -> Tensor:
    """How many tokens, or rows that have any, `aggregate` takes its mean over. A micro-batch weighs as many."""
    return mask.sum() if mode == "token-mean" else mask.any(1).sum()


def aggregate(values: Tensor, mask: Tensor, mode: AggregationMode, budget: int) -> Tensor:
    sums = (values * mask).sum(1)
    if mode == "sequence-mean-token-mean":
        sums = sums / mask.sum(1).clamp(min=1)
    if mode == "sequence-mean-token-scale":
        sums = sums / budget
    return sums.sum() / averaged_over(mask, mode).clamp(min=1)


def used_width(mask: Tensor) -> int:
    """Columns up to the last that holds a token."""
    return int((mask.any(0) * torch.arange(mask.shape[1], device=mask.device)).max()) + 1


@register_policy_loss_fn("grpo")
def grpo_loss(
    model: Any, example: Example, config: GRPOConfig, pad_id: int, eos_id: Any
) -> tuple[Tensor, dict[str, Tensor]]:
    """`aux` has means over tokens: `kl`, and `clipped`, the share whose gradient the clip cuts."""
    return _clipped_loss(model, example, config, pad_id, lambda log_ratio, _: log_ratio)


@register_policy_loss_fn("gspo")
def gspo_loss(
    model: Any, example: Example, config: GRPOConfig, pad_id: int, eos_id: Any
) -> tuple[Tensor, dict[str, Tensor]]:
    """Every token has its completion's ratio: the geometric mean of its tokens' (Zheng et al., 2025)."""

    def of_sequence(log_ratio: Tensor, mask: Tensor) -> Tensor:
        return ((log_ratio * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)).expand_as(log_ratio)

    return _clipped_loss(model, example, config, pad_id, of_sequence)


def _clipped_loss(
    model: Any, example: Example, config: GRPOConfig, pad_id: int, pooled: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    device = next(model.parameters()).device
    mask = torch.as_tensor(example.completion_mask, device=device).bool()
    budget, width = mask.shape[1], used_width(mask)
    mask = mask[:, :width]

    def columns(values: Any) -> Tensor:
        return torch.as_tensor(values, device=device).detach().reshape(len(mask), -1)[:, :width]

    prompts = torch.as_tensor(example.prompt_ids, device=device)
    logps = token_logps(model, prompts, columns(example.completion_ids), pad_id, config.temperature)
    old, reference = (
        logps.detach() if given is None else torch.where(mask, columns(given).float(), logps.detach())
        for given in (example.old_per_token_logps, example.ref_per_token_logps)
    )

    advantage, ratio = columns(example.advantages).float(), pooled(logps - old, mask).clamp(-20, 20).exp()
    bounded = ratio.clamp(1 - config.epsilon, 1 + (config.epsilon_high or config.epsilon))
    clipped = advantage * bounded < advantage * ratio
    kl = kl_estimate(logps, reference, _KL_KINDS[config.kl_estimator])
    per_token = -advantage * torch.where(clipped, bounded, ratio)
    if config.beta and example.ref_per_token_logps is not None:
        per_token = per_token + config.beta * kl
    aux = {"kl": kl.detach(), "clipped": clipped}
    loss = aggregate(per_token, mask, config.loss_agg_mode, budget)
    return loss, {name: aggregate(values, mask, "token-mean", budget) for name, values in aux.items()}
