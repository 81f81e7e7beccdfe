"""Steps several envs at once, and hands back true transitions whatever the vector env does at an episode's end."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ding.core.choices import MASK_KEY
from ding.core.errors import RunError
from ding.core.observations import Packer, as_records, plain_arrays
from ding.core.teams import REWARD_OFFSETS
from ding.core.types import Columns
from ding.envs.batched import PoolEnvs
from ding.envs.config import EnvConfig, Role
from ding.envs.member import EnvFailure
from ding.envs.vector import LocalEnvs, WorkerEnvs
from ding.utils.log import logger

ManagerType = Literal["base", "subprocess", "native", "env_pool"]
_VECTORS = {"base": LocalEnvs, "subprocess": WorkerEnvs, "env_pool": PoolEnvs}
EpisodeSeeds = Callable[[int, int], int]
"""The seed of an episode, from its env's index and the number of episodes that this env has started."""

Reports = dict[str, list[Any]]
"""What envs gave as episodes ended: `info["episode_info"]`, success, and the key that `env.eval_metric` names."""


class EnvManager:
    """Owns a Gymnasium vector env. `obs` is what to act on next, and `legal` holds the envs' masks, if they give any.

    `obs`, `first` and `episodes` say where the envs stand. A step that fails leaves them as they were.
    """

    def __init__(self, make: Callable[[], VectorEnv], name: str, seeds: EpisodeSeeds, retries: int = 0) -> None:
        self._make, self.seeds, self._envs = make, seeds, make()
        self.name, self.count = name, self._envs.num_envs
        self._resets_itself = self._envs.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
        self._retries = np.full(self.count, retries)
        self.packer, self.action_packer = map(
            Packer, (self._envs.single_observation_space, self._envs.single_action_space)
        )
        self.obs, self.first, self.episodes = np.empty(0), np.ones(self.count, bool), np.zeros(self.count, int)
        self.legal: np.ndarray | None = None
        self.reports: Reports = {}  # for the owner to read and to empty
        self.latest_reports: dict[int, dict[str, Any]] = {}  # by env

    @classmethod
    def start(
        cls, config: EnvConfig, kind: ManagerType, count: int, seeds: EpisodeSeeds, role: Role = "evaluate"
    ) -> Self:
        return cls(partial(_VECTORS[kind], config, role, count), config.name, seeds, config.max_retry)

    def reset(self) -> None:
        """Start every env on its first episode."""
        self.episodes = np.zeros(self.count, int)
        self.restart(np.ones(self.count, bool))

    def step(self, action: np.ndarray) -> Columns:
        """One transition for each env. Its `next_obs` is the true last observation where an episode ended."""
        raw_obs, reward, terminated, truncated, info = self._envs.step(action.copy())  # an env may change it in place
        step = {
            "obs": self.obs,
            "action": action,
            "env_reward": reward.astype(np.float32),
            "next_obs": self._packed(raw_obs),
            "terminated": terminated,
            "truncated": truncated,
            "first": self.first,
        }
        self._require_finite(step["env_reward"], "reward")
        if REWARD_OFFSETS in info:
            step[REWARD_OFFSETS] = np.array(info[REWARD_OFFSETS])
        if self.legal is not None:
            step["obs_mask"], self.legal = self.legal, np.array(info[MASK_KEY])
            step["next_obs_mask"] = self.legal
        obs, ended = step["next_obs"], terminated | truncated
        if np.count_nonzero(ended):
            self._keep_reports(info.get("report", ()))
            if self._resets_itself:
                step["next_obs"] = obs.copy()
                step["next_obs"][ended] = self._packed(as_records(list(info["final_obs"][ended])))
            else:
                obs = self._begin(ended, self.episodes)
            self.episodes = self.episodes + ended
        self.obs, self.first = obs, ended
        return step

    def restart(self, mask: np.ndarray) -> None:
        """Start these envs on their next episode."""
        obs = self._begin(mask, self.episodes)
        if not mask.all():
            obs[~mask] = self.obs[~mask]
        self.obs, self.first, self.episodes = obs, self.first | mask, self.episodes + mask

    def repeat(self, actions: Sequence[Sequence[Any]], returns: np.ndarray) -> np.ndarray:
        """Bring fresh envs to where they stand, by each episode's seed and actions. Returns which did not get there."""
        starts = self._begin(np.ones(self.count, bool), self.episodes - 1)
        lost = np.ones(self.count, bool)
        for env, outcome in enumerate(self._envs.call("repeat", actions)):  # type: ignore[attr-defined]
            if outcome is not None:
                obs = starts[env] if outcome[0] is None else self.packer.pack_one(outcome[0])[0]
                lost[env] = not np.array_equal(obs, self.obs[env]) or outcome[1] != returns[env]
        if self.legal is not None:
            self.legal = np.array(self._envs.call("latest_mask"))  # type: ignore[attr-defined]
        return lost

    def reopen(self, failure: EnvFailure) -> None:
        """Replace the envs by fresh ones, or raise the failure if its env has used up its retries."""
        if not self._retries[failure.index]:
            raise failure
        self._retries[failure.index] -= 1
        logger.warning("%s\nIt is started again, as env.manager.max_retry allows.", failure)
        self._envs.close(terminate=True)
        self._envs = self._make()

    def _keep_reports(self, reports: Sequence[Any]) -> None:
        self.latest_reports = {env: report[0] for env, report in enumerate(reports) if report}
        for report in self.latest_reports.values():
            for name, value in report.items():
                self.reports.setdefault(name, []).append(value)

    def _begin(self, mask: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        seeds: Any = [self.seeds(i, int(episodes[i])) if mask[i] else None for i in range(self.count)]
        raw_obs, info = self._envs.reset(seed=seeds, options=None if mask.all() else {"reset_mask": mask})
        if MASK_KEY in info:
            before = info[MASK_KEY] if self.legal is None else self.legal
            self.legal = np.array([info[MASK_KEY][env] if mask[env] else before[env] for env in range(self.count)])
        return self._packed(raw_obs)

    def _packed(self, raw_obs: Any) -> np.ndarray:
        packed = self.packer.pack(raw_obs)
        for values in [packed] if packed.dtype.kind == "f" else plain_arrays(self.packer.unpack(packed)):
            self._require_finite(values, "observation")
        return packed

    def _require_finite(self, values: np.ndarray, what: str) -> None:
        if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
            index = np.argwhere(~np.isfinite(values))[0, 0]
            raise RunError(f"The env {self.name} (index {index}) gave a NaN or infinite {what}: {values[index]}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._envs.close(terminate=error_type is not None)
