"""The settings that policies share."""

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from torch import nn

from ding.accel.runtime import Executor
from ding.config.settings import Section, parse_columns, parse_demos, parse_shape, setting
from ding.core.observations import children, is_nested
from ding.core.spec import EnvSpec
from ding.model.actions import action_head
from ding.model.spaces import wrong_shapes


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


def encoder_setting() -> Any:
    meaning = "Layer widths; for images, three channel counts and an output size. None is [128, 128, 64] for vectors."
    return setting("model.encoder_hidden_size_list", None, meaning, at_least=1)


_ACTION_KINDS = {
    "discrete": "Discrete actions",
    "multi_discrete": "MultiDiscrete or MultiBinary ones",
    "continuous": "a bounded Box of actions",
}


def needs_actions(spec: EnvSpec, *kinds: str) -> list[str]:
    """A problem to report, unless the env's actions are bounded and of one of these kinds."""
    actions = action_head(spec.action_space)
    if actions.kind in kinds and actions.bounded:
        return []
    wanted = " or ".join(_ACTION_KINDS[kind] for kind in kinds)
    return [f"policy.type needs {wanted}, but the env {spec.name} has {spec.action_space}."]


NO_PRIORITIES = tuple(f"other.replay_buffer.{key}" for key in ("replay_buffer_size", "alpha", "beta", "anneal_step"))
"""Keys without effect on an algorithm that keeps no ring."""


@dataclass(frozen=True, kw_only=True)
class PolicyConfig(Section):
    cuda: bool | Literal["auto"] = setting(
        "cuda", "auto", "Use the GPU. `auto` does if there is one, but leaves a `model=` on its device."
    )
    executor: Executor = setting(
        "executor",
        "auto",
        "What runs updates, acting and reward models. `auto` starts eagerly, then captures what it can.",
    )
    on_policy: bool = setting("on_policy", False, "Learn from the latest rollout alone, where the algorithm can.")
    obs_norm: bool = setting("obs_norm", False, "Standardise observations by running statistics, clipped to ±10.")
    obs_shape: tuple[int, ...] | None = setting(
        "model.obs_shape",
        None,
        "The shape or flat size of an observation. It is only checked against the env.",
        parse_shape,
    )
    action_shape: tuple[int, ...] | None = setting(
        "model.action_shape",
        None,
        "The number, shape or flat size of the actions. It is only checked against the env.",
        lambda value: None if isinstance(value, Mapping) else parse_shape(value),  # a hybrid action's has parts
    )
    activation: nn.Module = setting(
        "model.activation", nn.ReLU(), "The activation function after each hidden layer.", parse_activation
    )
    norm_type: Literal["LN"] | None = setting(
        "model.norm_type", None, "`LN` adds layer normalisation before each activation."
    )
    expansion: int = setting(
        "model.residual_expansion",
        0,
        "Above 0, a hidden layer as wide as the one before is a residual block, this many times as wide inside.",
        at_least=0,
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "precision", "float32", "`bfloat16` speeds up convolutions and layers from 256 wide, on hardware that has it."
    )
    ignore_done: bool = setting("learn.ignore_done", False, "Bootstrap after terminations too, not only time limits.")
    batch_size: int = setting("learn.batch_size", 64, "Steps in one update.", at_least=1)
    n_sample: int = setting("collect.n_sample", 8, "Env steps a round, rounded up to fill every env.", at_least=1)
    discount_factor: float = setting(
        "discount_factor", 0.99, "The discount of future rewards, gamma.", at_least=0, at_most=1
    )
    trust_pickle: bool = setting(
        "trust_pickle", False, "Let a pickle of demonstrations to clone import and run its own code."
    )
    columns: dict[str, Any] | None = setting(
        "columns", None, "Maps our names to those in the demonstrations to clone, as in `load_demos`.", parse_columns
    )
    clone_updates: int = setting("warm_start.updates", 0, "Updates of behaviour cloning before the run.", at_least=0)
    clone_decay: bool = setting("warm_start.lr_decay", False, "The warm start's learning rate falls linearly to 0.")
    clone_weight_decay: float = setting(
        "warm_start.weight_decay", 0.0, "The warm start adds this multiple of the weights to the gradient.", at_least=0
    )
    clone_path: Any = setting(
        "warm_start.data_path",
        None,
        "The demonstrations for a warm start or a cloning term. None takes the reward model's, or `collect.data_path`.",
        parse_demos,
    )

    multi_agent: bool | None = setting("multi_agent", None, "The env is a team. It is only checked against the env.")
    agent_num: int | None = setting("model.agent_num", None, "A team's size. It is only checked against the env.")
    share_weights: bool = setting("model.share_weights", True, "A team's agents of one kind have one set of networks.")
    agent_ids: bool = setting("model.agent_ids", True, "Agents that share networks are told which of them they are.")
    central_critic: bool = setting(
        "model.central_critic", True, "The critics see the whole team, if the policy has `privileged_obs`."
    )

    no_effect: ClassVar[tuple[str, ...]] = (
        "model.global_obs_shape",
        *("collect.model_path", "collect.collector_logit", "collect.collector.collect_print_freq"),
        *("collect.env_num", "collect.collector_env_num", "eval.env_num", "eval.evaluator.render"),
    )
    fixed: ClassVar[Mapping[str, Any]] = {"collect.unroll_len": 1}

    @property
    def reads_reward(self) -> str | None:
        """The key that feeds the env's reward to a network, if one does."""
        return None

    @property
    def has_cloning_term(self) -> bool:
        return False

    @property
    def reference_checkpoint(self) -> Path | None:
        """A trained policy to stay near. The builder loads it, and makes it the policy's `reference`."""
        return None

    def overflows(self, envs: int) -> list[str]:
        """A problem for each setting that needs more steps than the replay buffer holds with this many envs."""
        return []

    def unused(self, spec: EnvSpec) -> list[str]:
        """Settings that would do nothing here. A new run refuses them; a stored one may hold them, and must go on."""
        return []

    def round_length(self, envs: int) -> int:
        """How many times each env is stepped in a round."""
        return -(-self.n_sample // envs)

    def mismatches(self, spec: EnvSpec) -> list[str]:
        """Where this config disagrees with the env."""
        shapes = [f"policy.model.{problem}" for problem in wrong_shapes(self.obs_shape, self.action_shape, spec)]
        keys = self.privileged_mismatches(spec) if isinstance(self, PrivilegedSettings) else []
        return shapes + keys + self.team_mismatches(spec)

    def team_mismatches(self, spec: EnvSpec) -> list[str]:
        """Where it disagrees with the number of the env's agents."""
        count = len(spec.agents)
        fact = f"the env {spec.name} " + (f"is a team of {count}." if count else "is no team. See docs/teams.md.")
        found = [f"policy.multi_agent is {self.multi_agent}, but {fact}"] * (self.multi_agent not in (None, count > 0))
        found += [f"policy.model.agent_num is {self.agent_num}, but {fact}"] * (
            self.agent_num not in (None, count or 1)
        )
        if count and isinstance(self, PrivilegedSettings) and self.privileged:
            found.append(f"policy.model.privileged_obs is for one agent, and {fact} See policy.model.central_critic.")
        return found

    def for_agents(self, count: int, privileged: tuple[str, ...] = ()) -> "PolicyConfig":
        """The config of the policy that so many of a team's agents share. Each step of a batch has a row for each."""
        own: dict[str, Any] = {"privileged": privileged} if isinstance(self, PrivilegedSettings) else {}
        return replace(self, batch_size=self.batch_size * count, multi_agent=None, agent_num=None, **own)


@dataclass(frozen=True, kw_only=True)
class PrivilegedSettings(Section):
    """For algorithms whose critics may see more than their actor."""

    privileged: tuple[str, ...] = setting(
        "model.privileged_obs",
        (),
        "Keys of a Dict observation that only the critic sees. The trained policy then needs none of them.",
    )

    def privileged_mismatches(self, spec: EnvSpec) -> list[str]:
        space, privileged = spec.observation_space, set(self.privileged)
        is_part = not privileged or (is_nested(space) and privileged < children(space).keys())
        problem = f"policy.model.privileged_obs must be some keys of a Dict, but the env {spec.name} observes {space}."
        return [] if is_part else [problem]


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(PolicyConfig):
    """For algorithms that learn from a file of steps."""

    data_path: Any = setting(
        "collect.data_path",
        None,
        "The demonstrations to learn from, unless the entry function is given some.",
        parse_demos,
    )

    def total_updates(self, rows: int) -> int | None:
        """The updates after which training on that many steps ends. None leaves it to the run's budget."""
        return None


@dataclass(frozen=True, kw_only=True)
class CloningSettings(PolicyConfig):
    """For algorithms whose actor's loss can have a cloning term."""

    cloning_weight: float = setting(
        "learn.cloning_weight", 0.0, "The weight of the actor's error on the expert's steps, in its loss.", at_least=0
    )

    @property
    def has_cloning_term(self) -> bool:
        return self.cloning_weight > 0


@dataclass(frozen=True, kw_only=True)
class QNetworkSettings(PolicyConfig):
    """For algorithms with one output for each action."""

    encoder: tuple[int, ...] | None = encoder_setting()
    dueling: bool = setting("model.dueling", True, "Use separate value and advantage heads.")
    head_size: int | None = setting(
        "model.head_hidden_size",
        None,
        "The width of each head's hidden layers. None is the encoder's last width.",
        at_least=1,
    )
    head_layers: int = setting("model.head_layer_num", 1, "Hidden layers in each head.", at_least=0)

    def head(self, encoder: Sequence[int]) -> list[int]:
        """The widths of a head's hidden layers."""
        return [self.head_size or encoder[-1]] * self.head_layers
