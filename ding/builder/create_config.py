"""The create config: which type each part of a run is."""

import importlib
from dataclasses import dataclass
from typing import Literal

from ding.config.settings import Section, setting
from ding.core.errors import describe
from ding.envs.manager import ManagerType

_IMPORTS = "Modules to import first, which register types."


@dataclass(frozen=True, kw_only=True)
class CreateConfig(Section):
    env_type: str | None = setting("env.type", None, "An env type. Required.")
    env_imports: tuple[str, ...] = setting("env.import_names", (), _IMPORTS)
    manager: ManagerType = setting(
        "env_manager.type",
        "base",
        "Where envs run: in this process, in one process each, as Gymnasium's own arrays, or in EnvPool.",
    )
    policy_type: str | None = setting("policy.type", None, "A policy type. Required.")
    policy_imports: tuple[str, ...] = setting("policy.import_names", (), _IMPORTS)
    reward_type: str | None = setting("reward_model.type", None, "A reward model type, here or in the main config.")
    reward_imports: tuple[str, ...] = setting("reward_model.import_names", (), _IMPORTS)
    replay: Literal["advanced", "naive", "deque"] = setting(
        "replay_buffer.type", "advanced", "DI-engine's names for its buffers. All give ding's one replay."
    )
    collector: Literal["sample", "episode", "ray"] = setting(
        "collector.type", "sample", "`ray` collects in Ray actors. `sample` and `episode` both collect in this process."
    )

    no_effect = ("replay_buffer.import_names",)

    def problems(self) -> list[str]:
        found = []
        for name in (*self.env_imports, *self.policy_imports, *self.reward_imports):
            try:
                if not name.startswith(("ding.policy.", "ding.reward_model.")):  # ours are always registered
                    importlib.import_module(name)
            except Exception as error:  # the user's module can raise anything
                found.append(f"import_names lists {name!r}, which cannot be imported: {describe(error)}")
        return found
