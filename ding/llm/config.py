"""The settings of the policy types `grpo` and `drgrpo`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ding.config.objects import plain
from ding.config.settings import Section, default, setting, settings_of
from ding.core.errors import InputError
from ding.llm.function_registry import default_registry

AggregationMode = Literal["token-mean", "sequence-mean-token-mean", "sequence-mean-token-scale", "seq-mean-token-sum"]


def _texts(value: Any) -> tuple[str, ...]:
    items = (value,) if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise ValueError(f"must be a list of texts, not {value!r}")
    return tuple(items)


def _name_or_folder(value: Any) -> str:
    if not isinstance(name := plain(value), str) or not name:
        raise ValueError(f"must be a model's name or folder, not {value!r}")
    return name


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Section):
    cuda: bool | Literal["auto"] = setting(
        "cuda", "auto", "Use the GPU. `auto` does if there is one, but leaves a `model=` on its device."
    )
    name: str | None = setting("model.name", None, "A causal LM: its name on the hub, or its folder.", _name_or_folder)
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "model.precision", "auto", "`auto` is bfloat16 on a GPU that has it. Trained weights are kept in float32."
    )
    gradient_checkpointing: bool | None = setting(
        "model.gradient_checkpointing", None, "Recompute layers in the backward pass. None is on a GPU only."
    )
    lora_rank: int = setting("model.lora.rank", 0, "Train adapters of this rank. 0 trains all weights.", at_least=0)
    lora_alpha: float | None = setting(
        "model.lora.alpha",
        None,
        "The adapters' output is scaled by this over the rank. None is twice the rank.",
        above=0,
    )
    lora_targets: tuple[str, ...] = setting(
        "model.lora.targets",
        (),
        "The names of the modules that get adapters. An empty list means every linear layer.",
        _texts,
    )


@dataclass(frozen=True, kw_only=True)
class SamplingSettings(Section):
    """The model's own generation settings are never read, but for its end tokens."""

    max_completion_length: int = setting(
        "collect.max_completion_length", 64, "The most tokens in a completion.", at_least=1
    )
    temperature: float = setting(
        "collect.temperature", 1.0, "The sampling temperature. It divides the logits in the loss too.", above=0
    )
    top_k: int = setting(
        "collect.top_k", 0, "Sample from only this many of the likeliest tokens. 0 samples from all.", at_least=0
    )
    top_p: float = setting(
        "collect.top_p",
        1.0,
        "Sample from only the likeliest tokens whose probabilities add up to this.",
        above=0,
        at_most=1,
    )
    stop_tokens: tuple[str, ...] = setting(
        "collect.stop_tokens", (), "Tokens that end a completion, as text, beside the model's own.", _texts
    )


@dataclass(frozen=True, kw_only=True)
class GRPOConfig(ModelSettings, SamplingSettings):
    """A value out of range raises `ding.utils.InputError`, a `ValueError`."""

    algo_variant: str = setting("algo_variant", "grpo", "A name for the variant. It does not change how it trains.")
    advantage_estimator: str = setting(
        "advantage_estimator", "grpo", "The registered advantage estimator: `grpo`, `drgrpo`, `rloo` or yours."
    )
    policy_loss_fn: str = setting("policy_loss_fn", "grpo", "The registered loss: `grpo`, `gspo` or yours.")
    loss_agg_mode: AggregationMode = setting(
        "loss_agg_mode", "sequence-mean-token-mean", "How the losses of single tokens are averaged into one."
    )
    num_generations: int = setting(
        "num_generations", 2, "How many completions are sampled for each prompt. They form one group.", at_least=2
    )
    num_iterations: int = setting("num_iterations", 1, "Updates on each round's groups.", at_least=1)
    beta: float = setting("beta", 0.04, "The weight of the KL term. At 0 there is no reference model.", at_least=0)
    kl_estimator: Literal["low_var_kl", "mse_kl", "kl"] = setting(
        "kl_estimator", "low_var_kl", "The estimator of the KL divergence from the reference model (Schulman, 2020)."
    )
    epsilon: float = setting("epsilon", 0.2, "The probability ratio is clipped below at 1 - this.", above=0)
    epsilon_high: float | None = setting(
        "epsilon_high", None, "The probability ratio is clipped above at 1 + this. None is `epsilon`.", above=0
    )
    n_prompts: int = setting("collect.n_prompts", 8, "Prompts in each round of sampling.", at_least=1)
    mask_cut: bool = setting(
        "collect.mask_truncated_completions",
        False,
        "Leave completions that reach `max_completion_length` without ending out of the loss.",
    )
    resamples: int = setting(
        "collect.resample_tied_groups",
        0,
        "How many times a round may replace groups whose rewards all tie with groups from new prompts.",
        at_least=0,
    )
    micro_batch_size: int = setting(
        "learn.micro_batch_size",
        16,
        "Completions in one pass. It changes memory and speed, not the update.",
        at_least=1,
    )
    learning_rate: float | None = setting(
        "learn.learning_rate", None, "AdamW's step size. None is 1e-6, or 1e-4 with LoRA.", at_least=0
    )
    weight_decay: float = setting("learn.weight_decay", 0.0, "AdamW's decoupled weight decay.", at_least=0)
    max_grad_norm: float = setting("learn.grad_clip_value", 1.0, "The gradient's largest norm.", above=0)

    # What the builder reads of every policy's config. A completion is a whole episode of one step.
    executor: ClassVar[str] = "eager"
    discount_factor: ClassVar[float] = 1.0
    ignore_done: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, declared in settings_of(type(self)).items():
            try:
                object.__setattr__(self, name, declared.convert(getattr(self, name)))
            except ValueError as error:
                raise InputError(f"{name} {error}.") from None

    def problems(self) -> list[str]:
        found = []
        for category in ("advantage_estimator", "policy_loss_fn"):
            try:
                default_registry.get(category, getattr(self, category))
            except InputError as error:
                found.append(str(error))
        return found


@dataclass(frozen=True, kw_only=True)
class DrGRPOConfig(GRPOConfig):
    """GRPO without its two normalisers: the group's std, and the completion's length."""

    algo_variant: str = default("drgrpo")
    advantage_estimator: str = default("drgrpo")
    loss_agg_mode: AggregationMode = default("sequence-mean-token-scale")
