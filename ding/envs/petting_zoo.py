"""The env types for teams: any id of PettingZoo's, and DI-engine's names for two of its envs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym

from ding.config.objects import restored
from ding.config.settings import REQUIRED, default, setting
from ding.core.errors import InputError, describe
from ding.core.registry import ENV_REGISTRY
from ding.envs.config import EnvConfig, Role
from ding.envs.presets import RegisteredEnv
from ding.envs.team import TeamReward
from ding.utils.extras import import_extra


def is_team_id(env_id: str) -> bool:
    """Whether it names one of PettingZoo's own envs, and nothing that Gymnasium knows."""
    return env_id.startswith(("mpe/", "sisl/", "butterfly/", "classic/", "atari/")) and env_id not in gym.registry


@ENV_REGISTRY.register("pettingzoo")
@dataclass(frozen=True, kw_only=True)
class PettingZooConfig(RegisteredEnv):
    """A team: any env that `pettingzoo.make` knows."""

    env_id: str = setting("env_id", REQUIRED, "An id of PettingZoo's registry, such as `mpe/simple_spread_v4`.")
    env_kwargs: dict[str, Any] = default({}, "Arguments for `pettingzoo.make`.")

    @property
    def name(self) -> str:
        return self.env_id

    @property
    def arguments(self) -> dict[str, Any]:
        return restored(self.env_kwargs, "env.env_kwargs")

    @cached_property
    def _listing(self) -> tuple[str, Any]:
        """It is kept, so that it travels to a worker that has not run the user's script."""
        library = import_extra("pettingzoo", "teams", f"The env {self.name}")
        if self.name.startswith("mpe/"):
            import_extra("mpe2", "teams", f"The env {self.name}")
        errors = []
        for interface in ("parallel", "aec"):
            try:
                return interface, library.spec(interface, self.name)
            except (library.env_registry.exceptions.PettingZooRegistryError, ValueError) as error:
                errors.append(error)
        raise InputError(f"env_id is {self.env_id!r}, which cannot be found: {describe(errors[0])}")

    def make_unwrapped(self, role: Role, index: int, **arguments: Any) -> Any:
        import pettingzoo

        return pettingzoo.make(*self._listing, **self.arguments)

    def problems(self) -> list[str]:
        try:
            _ = self._listing
        except InputError as error:
            return [str(error) if str(error).startswith("env_id") else f"env_id: {error}", *super().problems()]
        return super().problems()


@dataclass(frozen=True, kw_only=True)
class _DIEngineTeam(PettingZooConfig):
    """DI-engine pays every agent the sum of all their rewards."""

    team_reward: TeamReward = default("sum")
    is_continuous: bool = setting("continuous_actions", False, "The agents' actions are a Box.")

    no_effect = (*EnvConfig.no_effect, "agent_specific_global_state")


@ENV_REGISTRY.register("petting_zoo")
@dataclass(frozen=True, kw_only=True)
class SpreadConfig(_DIEngineTeam):
    """simple_spread, with DI-engine's keys."""

    env_id: str = default("simple_spread_v2", "DI-engine's name for it. `mpe2`'s version is used.")
    agents: int = setting("n_agent", 3, "The number of agents.", at_least=1)
    landmarks: int | None = setting("n_landmark", None, "The number of landmarks. It is only checked against that.")
    max_cycles: int = setting("max_cycles", 25, "The time limit.", at_least=1)

    name = "mpe/simple_spread_v4"
    fixed = {**EnvConfig.fixed, "env_family": "mpe"}  # noqa: RUF012

    @property
    def arguments(self) -> dict[str, Any]:
        own = {"N": self.agents, "max_cycles": self.max_cycles, "continuous_actions": self.is_continuous}
        return own | super().arguments

    def problems(self) -> list[str]:
        is_other = not self.env_id.startswith("simple_spread")
        return [
            *super().problems(),
            *[f"env_id is {self.env_id!r}, but this type is simple_spread. Use the type 'pettingzoo'."] * is_other,
            *["n_landmark must equal n_agent."] * (self.landmarks not in (None, self.agents)),
        ]


@ENV_REGISTRY.register("petting_zoo_pistonball")
@dataclass(frozen=True, kw_only=True)
class PistonballConfig(_DIEngineTeam):
    """Pistonball, with DI-engine's keys. It needs `pymunk`."""

    env_id: str = default("pistonball_v6", "DI-engine's name for it.")
    pistons: int = setting("n_pistons", 20, "The number of agents.", at_least=2)
    max_cycles: int = setting("max_cycles", 125, "The time limit.", at_least=1)

    name = "butterfly/pistonball_v6"
    fixed = {**EnvConfig.fixed, "env_family": "butterfly"}  # noqa: RUF012

    @property
    def arguments(self) -> dict[str, Any]:
        own = {"n_pistons": self.pistons, "max_cycles": self.max_cycles, "continuous": self.is_continuous}
        return own | super().arguments
