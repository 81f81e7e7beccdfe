"""The settings that policies share."""

import ast
import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from torch import nn

from ding.accel.runtime import Executor
from ding.config.settings import Section, parse_shape, setting
from ding.model.layers import Layers
from ding.model.spaces import wrong_shapes
from ding.utils.types import RingPlan, Task


def parse_activation(value: Any) -> nn.Module:
    """A module, its class, or its name in `torch.nn` as in `"tanh"` or `"LeakyReLU(negative_slope=0.2)"`."""
    try:
        if isinstance(value, str):
            call: Any = ast.parse(value if "(" in value else f"{value}()", mode="eval").body
            kind = {name.lower(): getattr(nn, name) for name in nn.modules.activation.__all__}[call.func.id.lower()]
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            return kind(*map(ast.literal_eval, call.args), **arguments)
        module = value() if isinstance(value, type) else value
        if isinstance(module, nn.Module):
            module = copy.deepcopy(module)
            if getattr(module, "inplace", False):
                module.inplace = False  # type: ignore[assignment]
            return module
    except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
        pass
    raise ValueError(f"must be an activation module, or a name such as 'relu' or 'tanh', not {value!r}")


@dataclass(frozen=True, kw_only=True)
class PolicyConfig(Section):
    cuda: bool = setting("cuda", False, "Use the GPU if there is one.")
    executor: Executor = setting("executor", "auto", "What runs updates, acting and reward models.")
    on_policy: bool = setting("on_policy", False, "Learn from the latest rollout alone, where the algorithm can.")
    obs_norm: bool = setting("obs_norm", False, "Standardise observations by running statistics, clipped to ±10.")
    obs_shape: tuple[int, ...] | None = setting("model.obs_shape", None, "Checked against the env.", parse_shape)
    action_shape: tuple[int, ...] | None = setting("model.action_shape", None, "Checked against the env.", parse_shape)
    activation: nn.Module = setting("model.activation", nn.ReLU(), "After each hidden layer.", parse_activation)
    norm_type: Literal["LN"] | None = setting("model.norm_type", None, "Layer normalisation before each activation.")
    ignore_done: bool = setting("learn.ignore_done", False, "Bootstrap after terminations too, not only time limits.")
    batch_size: int = setting("learn.batch_size", 64, "Steps in one update.", at_least=1)
    n_sample: int = setting("collect.n_sample", 8, "Env steps a round, rounded up to fill every env.", at_least=1)
    discount_factor: float = setting("discount_factor", 0.99, "Gamma.", at_least=0, at_most=1)
    trust_pickle: bool = setting("trust_pickle", False, "For cloning: open a pickle that can run code.")
    clone_updates: int = setting("warm_start.updates", 0, "Updates of behaviour cloning before the run.", at_least=0)
    clone_path: Path | None = setting("warm_start.data_path", None, "Its demonstrations. None is the reward model's.")

    no_effect = (
        *("cfg_type", "priority_IS_weight", "collect.unroll_len", "collect.model_path"),
        *("collect.collector.collect_print_freq", "collect.collector_env_num", "eval.evaluator.render"),
        *(f"other.replay_buffer.{key}" for key in ("alpha", "beta", "anneal_step", "priority", "priority_IS_weight")),
    )
    fixed = {  # noqa: RUF012
        "multi_gpu": False,
        "priority": False,
        "learn.resume_training": False,
        "collect.data_type": "naive",
        "other.replay_buffer.max_use": math.inf,
        "other.replay_buffer.max_staleness": math.inf,
    }

    @property
    def layers(self) -> Layers:
        return Layers(self.activation, layer_norm=self.norm_type == "LN")

    def round_length(self, envs: int) -> int:
        """How many times each env is stepped in a round."""
        return -(-self.n_sample // envs)

    def mismatches(self, task: Task) -> list[str]:
        """Where this config disagrees with the env."""
        return [f"policy.model.{problem}" for problem in wrong_shapes(self.obs_shape, self.action_shape, task)]


@dataclass(frozen=True, kw_only=True)
class QNetworkSettings(PolicyConfig):
    """For algorithms with one output for each action."""

    encoder: tuple[int, ...] = setting("model.encoder_hidden_size_list", (128, 128, 64), "Layer widths.", at_least=1)
    dueling: bool = setting("model.dueling", True, "Separate value and advantage heads.")
    head_size: int | None = setting("model.head_hidden_size", None, "None is the encoder's last width.", at_least=1)
    head_layers: int = setting("model.head_layer_num", 1, "Hidden layers in each head.", at_least=0)

    def widths(self, features: int) -> tuple[list[int], list[int]]:
        """Of the encoder, from its input on, and of a head's hidden layers."""
        encoder = [features, *self.encoder]
        return encoder, [self.head_size or encoder[-1]] * self.head_layers


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(PolicyConfig):
    """For algorithms that draw from a ring of past steps."""

    update_per_collect: int = setting("learn.update_per_collect", 1, "Updates a round.", at_least=1)
    random_collect_size: int = setting("random_collect_size", 0, "Env steps before the first update.", at_least=0)
    replay_buffer_size: int = setting("other.replay_buffer.replay_buffer_size", 10_000, "Steps kept.", at_least=1)

    def ring(self, length: int, windows: int) -> RingPlan:
        warm_up = max(self.random_collect_size, self.batch_size)
        return RingPlan(capacity=self.replay_buffer_size, warm_up=warm_up, length=length, windows=windows)
