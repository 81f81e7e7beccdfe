"""The learner of GRPO and its variants, which differ only in the functions that their config names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from torch import Tensor

from ding.accel.runtime import Runtime
from ding.core.errors import InputError, RunError
from ding.core.fingerprints import Fingerprints, changed_inputs
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts
from ding.core.types import Batch, Columns, DataKind
from ding.distributed import ranks
from ding.llm.advantages import is_tied
from ding.llm.causal import token_logps
from ding.llm.config import DrGRPOConfig, GRPOConfig
from ding.llm.function_registry import get_advantage_estimator, get_policy_loss_fn
from ding.llm.loss import Example, averaged_over, grpo_loss, gspo_loss, used_width
from ding.llm.model import LanguageModel, Prompt
from ding.utils.checkpoint import restore
from ding.utils.files import PathLike, user_path
from ding.utils.log import logger

_MOST_SILENT_ROUNDS, _BASE_MODEL = 20, "the base model"

SCORE = "score/"
"""Starts the name of each reward function's column, which is NaN where it gave None."""


def scored_rewards(window: Batch) -> Tensor:
    """The weighted sum of the scores, or NaN where no function gave one."""
    scores = torch.stack([column for name, column in window.items() if name.startswith(SCORE)])
    return window["reward"].masked_fill(scores.isnan().all(0), torch.nan)


@POLICY_REGISTRY.register("grpo")
class GRPOPolicy:
    """Group-relative policy optimisation of a causal language model."""

    Config: ClassVar[type[GRPOConfig]] = GRPOConfig
    data: ClassVar[DataKind] = "prompts"
    executor = "eager"
    folder: Path | None = None

    def __init__(self, config: GRPOConfig, language_model: LanguageModel, runtime: Runtime) -> None:
        self.config, self.runtime, self.language_model = config, runtime, language_model
        self.model, self.tokenizer = language_model.network, language_model.tokenizer
        tokens = spaces.Discrete(language_model.vocabulary)
        self.spec = EnvSpec(language_model.name, spaces.Sequence(tokens), tokens)
        self._estimate, self._loss = (
            get_advantage_estimator(config.advantage_estimator),
            get_policy_loss_fn(config.policy_loss_fn),
        )
        self._weights = list(language_model.trained.values())
        rate = (1e-4 if config.lora_rank else 1e-6) if config.learning_rate is None else config.learning_rate
        self._optimizer = torch.optim.AdamW(self._weights, rate, weight_decay=config.weight_decay, fused=True)
        self._silent_rounds = 0
        self.training_state = {"optimizer": _Moments(self._optimizer)}

    def generate(self, prompts: Sequence[Prompt]) -> list[str]:
        """The greedy completion of each prompt, be it plain text or a list of chat messages."""
        if isinstance(prompts, str) or not prompts:
            raise InputError(f"prompts must be a list of one or more prompts, not {prompts!r:.60}.")
        encoded = [self.language_model.encode(prompt) for prompt in prompts]
        self.language_model.keep_padding_apart(encoded)
        return self.language_model.complete(encoded, None)[2]

    def export(self, folder: PathLike) -> None:
        """Write the model and its tokenizer for `from_pretrained`."""
        self.language_model.export(user_path(folder).absolute())

    @property
    def fingerprints(self) -> Fingerprints:
        return {_BASE_MODEL: self.language_model.base_digest}

    def load_weights(self, state: Mapping[str, Any], source: object) -> None:
        if changed_inputs(state.get("inputs", {}), self.fingerprints):
            raise InputError(f"{source} was trained on another base model than {self.language_model.name} is now.")
        restore(self.parts(training=False), state, source)

    def observe(self, steps: Columns) -> None:
        """There are no statistics to keep."""

    def learn(self, window: Batch) -> Batch:
        """`num_iterations` updates on one round's groups, [row, ...]."""
        rewards, mask = scored_rewards(window), window["completion_mask"]
        groups = rewards.view(-1, self.config.num_generations)
        advantages = (
            torch.as_tensor(self._estimate(rewards, groups.shape[1])).to(rewards).view_as(rewards).nan_to_num(0)
        )
        examples = self.micro_batches(window, advantages)
        updates = [self.update(examples, mask) for _ in range(self.config.num_iterations)]
        self.runtime.clock.train_iter += len(updates)
        unscored = groups.isnan().all(1)
        self._note_signal(bool(advantages[mask.any(1)].any()))
        return {name: torch.stack([metrics[name] for metrics in updates]) for name in updates[0]} | {
            "reward": rewards.nanmean().nan_to_num(0),
            "completion_length": window.get("length", mask.sum(1)).float(),
            "tied_groups": (is_tied(groups) & ~unscored).sum().float(),
            "unscored_groups": unscored.sum().float(),
        }

    def _note_signal(self, has_signal: bool) -> None:
        self._silent_rounds = 0 if has_signal else self._silent_rounds + 1
        if self._silent_rounds == _MOST_SILENT_ROUNDS:
            logger.warning(
                "In %d rounds, no completion in the loss has scored differently from the others of its group, so "
                "nothing is learned. Unless the task is solved, check the reward on the logged samples, "
                "and policy.collect.max_completion_length.",
                _MOST_SILENT_ROUNDS,
            )

    def micro_batches(self, window: Batch, advantages: Tensor) -> list[Example]:
        config, language_model = self.config, self.language_model
        rows = window["completion_mask"].any(1).nonzero()[:, 0]
        if self._loss in (grpo_loss, gspo_loss) and not config.beta:  # then a row without an advantage has no gradient
            rows = rows[advantages[rows] != 0]
        examples = []
        for part in rows.split(config.micro_batch_size) if len(rows) else ():
            prompts, ids, mask, old = (
                window[name][part] for name in ("prompt_ids", "completion_ids", "completion_mask", "logps")
            )
            reference = None
            if config.beta:
                reference, width = torch.zeros_like(old), used_width(mask)
                with language_model.reference() as model, language_model.precision():
                    reference[:, :width] = token_logps(
                        model, prompts, ids[:, :width], language_model.pad_id, config.temperature
                    )
            examples.append(Example(prompts, ids, mask, advantages[part], reference, old))
        return examples

    def update(self, examples: Sequence[Example], mask: Tensor) -> Batch:
        """One step on the loss of the whole round, whose mask is `mask`, however it is cut into `examples`."""
        config, language_model, mode = self.config, self.language_model, self.config.loss_agg_mode
        end_id = next(iter(language_model.end_ids), None)
        metrics = {name: torch.zeros((), device=mask.device) for name in ("total_loss", "kl", "clipped")}
        total = ranks.average(averaged_over(mask, mode).float())  # of several learners, each has its share
        for example in examples:
            with torch.enable_grad(), language_model.precision():
                loss, aux = self._loss(self.model, example, config, language_model.pad_id, end_id)
                loss = loss * averaged_over(example.completion_mask, mode) / total
            loss.backward()
            metrics["total_loss"] += loss.detach()
            for name, value in aux.items():
                mean = torch.as_tensor(value).detach().float().mean()
                metrics[name] = metrics.get(name, 0) + mean * example.completion_mask.sum() / mask.sum()
        for weight in self._weights:
            if weight.grad is None:  # as where every group is tied: Adam's moments still move
                weight.grad = torch.zeros_like(weight)
            ranks.average(weight.grad)
        metrics["grad_norm"] = torch.nn.utils.clip_grad_norm_(self._weights, config.max_grad_norm)
        if not metrics["grad_norm"].isfinite():
            raise RunError(f"The loss's gradient is not finite after {self.runtime.clock.train_iter} updates.")
        self._optimizer.step()
        self._optimizer.zero_grad()
        return metrics

    def parts(self, training: bool) -> Parts:
        return Parts({"model": self.language_model, **(self.training_state if training else {})})


@POLICY_REGISTRY.register("drgrpo")
class DrGRPOPolicy(GRPOPolicy):
    """The same learner, with Dr. GRPO's choice of functions."""

    Config = DrGRPOConfig


class _Moments:
    """An optimiser's state without its settings, which are the config's to give. It is empty before the first step."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer

    @property
    def base_rate(self) -> float:
        return self._optimizer.param_groups[0]["lr"]

    def set_base_rate(self, rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {"moments": list(self._optimizer.state_dict()["state"].items())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": dict(state["moments"])})
