"""The tasks of `benchmarks.imitate`: their envs, demonstrations, scales and targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ding.data import Demos, load_demos
from ding.envs.registered import make
from dizoo.toy import catch, reach

Act = Callable[[Any, gym.Env], Any]


@dataclass(frozen=True)
class Task:
    env_id: str
    demos: str | Act  # a file, relative to --demos, or a scripted policy
    random: float  # a uniformly random policy's mean return over 100 episodes
    expert: float  # the demonstrations' own, or what their authors give
    mean: float = 0.9  # the least mean score
    worst: float | None = 0.75  # and the least of any seed
    below: float | None = None  # for a control, in place of those
    shown: int = 0  # the episodes of a scripted policy
    subsample: int = 1  # of the first episode alone
    state_only: bool = False
    episodes: int = 20  # that judge a policy

    def score(self, mean_return: float) -> float:
        return float((mean_return - self.random) / (self.expert - self.random))

    @property
    def target(self) -> str:
        if self.below is not None:
            return f"< {self.below}"
        return f"{self.mean}" + (f", each {self.worst}" if self.worst else "")

    def is_met(self, scores: Sequence[float]) -> bool:
        if self.below is not None:
            return bool(np.mean(scores) < self.below)
        return bool(np.mean(scores) >= self.mean and min(scores) >= (self.worst or -np.inf))


class Unpaid(gym.Wrapper):
    """Pays nothing. The return that each episode would have had goes into `true_returns`, by its seed."""

    def __init__(self, env: gym.Env, true_returns: dict[int, float]) -> None:
        super().__init__(env)
        self._true_returns = true_returns

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self._seed, self._return = seed, 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._return += worth(reward, terminated, info)
        self._true_returns[self._seed] = self._return
        return obs, 0.0, terminated, truncated, info


def worth(reward: Any, terminated: bool, info: dict[str, Any]) -> float:
    """The step's reward. A task that has only `is_success` is worth 1 for that."""
    return float(reward) + float(terminated and info.get("is_success", False))


def play(env_id: str, act: Act, episodes: int, seed: int) -> Demos:
    """On the plain Gymnasium env."""
    rows = []
    with make(env_id) as env:
        env.action_space.seed(seed)
        for episode in range(episodes):
            obs, done = env.reset(seed=seed + episode)[0], False
            while not done:
                next_obs, reward, terminated, truncated, info = env.step(action := act(obs, env))
                rows.append((obs, action, next_obs, worth(reward, terminated, info), terminated, truncated))
                obs, done = next_obs, terminated or truncated
    return Demos.from_arrays(*map(list, zip(*rows, strict=True)))


def demonstrations(task: Task, folder: Path, seed: int) -> Demos:
    if not isinstance(task.demos, str):
        return play(task.env_id, task.demos, task.shown, 2_000_000 + 1000 * seed)
    demos = load_demos(folder / task.demos)
    return demos if task.subsample == 1 else demos.first_episodes(1).subsample(task.subsample)


def at_random(_: Any, env: gym.Env) -> Any:
    return env.action_space.sample()


def _mujoco(name: str, random: float, expert: float) -> Task:
    return Task(f"{name}-v5", f"cs285/expert_data_{name}-v4.pkl", random, expert)


def _dmc(name: str, random: float, expert: float, **targets: Any) -> Task:
    return Task(f"dmc/{name}-v0", f"dmc/{name}/trajectory-1.pkl", random, expert, **targets)


TASKS = {
    "pendulum": Task("Pendulum-v1", "imitation/pendulum_0_final.npz", -1208, -189.4, episodes=100),
    "lunarlander": Task("LunarLander-v3", "medipixel/lunarlander_discrete_demo.pkl", -192, 280.2, episodes=50),
    "hopper": _mujoco("Hopper", 17, 3717.5),
    "walker2d": _mujoco("Walker2d", 2, 5383.3),
    "halfcheetah": _mujoco("HalfCheetah", -280, 4034.8),
    "walker_walk": _dmc("walker_walk", 32, 988),
    "walker_stand": _dmc("walker_stand", 128, 995),
    "quadruped_walk": _dmc("quadruped_walk", 137, 993, mean=0.7, worst=None),
    "cheetah_run": _dmc("cheetah_run", 4, 879, mean=0.5, worst=None),
}
TASKS |= {
    "hopper_every_20th": replace(TASKS["hopper"], subsample=20, mean=0.7, worst=None),
    "walker_walk_states": replace(TASKS["walker_walk"], state_only=True, mean=0.8, worst=None),
    "catch_pixels": Task(
        "dizoo.toy:Catch-v0", lambda obs, _: catch.expert_action(obs), -0.38, 1, shown=50, episodes=200
    ),
    # Its score is the share of episodes that succeed.
    "reach": Task(
        "dizoo.toy:Reach-v0", lambda obs, _: reach.expert_action(obs), 0, 1, 0.95, None, shown=20, episodes=200
    ),
    "pendulum_control": replace(TASKS["pendulum"], demos=at_random, shown=56, below=0.2),
    "walker2d_control": replace(TASKS["walker2d"], demos=at_random, shown=100, below=0.2),
}
