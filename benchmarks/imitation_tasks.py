"""The tasks of `benchmarks.imitate`: their envs, demonstrations, scales and targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from ding.core.conformance import success_in
from ding.data import Demos, load_demos
from ding.envs.registered import make
from dizoo.toy import catch, cue, obstacle, reach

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
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    measure: Literal["return", "best reward", "any success", "last success"] = "return"  # of an episode
    first: int | None = None  # the episodes of a file that are used
    has_env: bool = True  # whether `imitate` is given it
    is_shuffled: bool = False  # whether the actions are
    own: float | None = None  # the demonstrator's score, in a task whose scores are not rescaled

    def make(self) -> gym.Env:
        return make(self.env_id, **self.env_kwargs)

    def worth_of(self, act: Callable[[Any, Any], tuple[Any, Any]], seed: int) -> float:
        """The mean measure of a function from an observation and a state to an action and the next state."""
        measures = []
        with self.make() as env:
            for episode in range(self.episodes):
                obs, state, done, rewards = env.reset(seed=seed + episode)[0], None, False, []
                while not done:
                    action, state = act(obs, state)
                    obs, reward, terminated, truncated, info = env.step(action)
                    is_flag = self.measure.endswith("success")
                    rewards.append(float(success_in(info)) if is_flag else worth(reward, terminated, info))
                    done = terminated or truncated
                measures.append({"return": sum(rewards), "last success": rewards[-1]}.get(self.measure, max(rewards)))
        return float(np.mean(measures))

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
    return float(reward) or float(terminated and info.get("is_success", False))


def play(env_id: str, act: Act, episodes: int, seed: int, **env_kwargs: Any) -> Demos:
    """On the plain Gymnasium env."""
    rows = []
    with make(env_id, **env_kwargs) as env:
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
        demos = play(task.env_id, task.demos, task.shown, 2_000_000 + 1000 * seed, **task.env_kwargs)
        return (
            replace(demos, action=np.random.default_rng(seed).permutation(demos.action)) if task.is_shuffled else demos
        )
    demos = load_demos(folder / task.demos)
    demos = demos.first_episodes(task.first) if task.first else demos
    return demos if task.subsample == 1 else demos.first_episodes(1).subsample(task.subsample)


def at_random(_: Any, env: gym.Env) -> Any:
    return env.action_space.sample()


class Picker:
    """A script for Fetch's pick-and-place, with a shaky hand and pauses."""

    def __init__(self) -> None:
        self._pause = 0

    def __call__(self, obs: Any, env: gym.Env) -> np.ndarray:
        seen, rng = obs["observation"], env.unwrapped.np_random
        to_block, is_closed = seen[6:9], seen[9:11].sum() < 0.06
        if np.linalg.norm(to_block) < (0.03 if is_closed else 0.015):
            move, grip = (obs["desired_goal"] - seen[3:6]) * is_closed, -1
        else:
            move, grip = to_block + np.array([0, 0, 0.06 * (np.linalg.norm(to_block[:2]) > 0.015)]), 1
        self._pause = max(self._pause - 1, 0) or (rng.integers(2, 6) if rng.random() < 0.04 else 0)
        push = (8 * move + rng.normal(0, 0.08, 3)).clip(-1, 1) * (not self._pause)
        return np.append(push, grip).astype(np.float32)


def _mujoco(name: str, random: float, expert: float) -> Task:
    return Task(f"{name}-v5", f"cs285/expert_data_{name}-v4.pkl", random, expert)


def _dmc(name: str, random: float, expert: float, **targets: Any) -> Task:
    return Task(f"dmc/{name}-v0", f"dmc/{name}/trajectory-1.pkl", random, expert, **targets)


def _scripted(name: str, demonstrator: Act, mean: float = 0.95, **env_kwargs: Any) -> Task:
    """Its score is the share of episodes that succeed."""
    return Task(f"dizoo.toy:{name}-v0", demonstrator, 0, 1, mean, None, shown=50, episodes=200, env_kwargs=env_kwargs)


TASKS = {
    "pendulum": Task("Pendulum-v1", "imitation/pendulum_0_final.npz", -1208, -189.4, episodes=100),
    "lunarlander": Task("LunarLander-v3", "medipixel/lunarlander_discrete_demo.pkl", -192, 280.2, episodes=50),
    "hopper": _mujoco("Hopper", 17, 3717.5),
    "walker2d": _mujoco("Walker2d", 2, 5383.3),
    "halfcheetah": _mujoco("HalfCheetah", -280, 4034.8),
    "walker_walk": _dmc("walker_walk", 32, 988),
    "walker_stand": _dmc("walker_stand", 128, 995),
    "quadruped_walk": _dmc("quadruped_walk", 137, 993, mean=0.93, worst=None),
    "cheetah_run": _dmc("cheetah_run", 4, 879, mean=0.85, worst=None),
}
TASKS |= {
    "hopper_every_20th": replace(TASKS["hopper"], subsample=20, mean=0.85, worst=None),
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

# People, and scripts with their habits. These scores are not rescaled.
_PUSH_T = Task("gym_pusht:gym_pusht/PushT-v0", "pusht", 0, 1, 0.95, None, episodes=100, measure="best reward")
_DOOR = Task("gymnasium_robotics:AdroitHandDoor-v1", "minari/D4RL/door/human-v2", 0, 1, 0.4, None, episodes=100)
_FETCH = Task("gymnasium_robotics:FetchPickAndPlace-v4", Picker(), 0, 1, 0.9, None, shown=50, episodes=100)
_PEOPLE = {
    "pusht": _PUSH_T,
    "pusht_without_env": replace(_PUSH_T, has_env=False, mean=0.93),
    "pusht_50": replace(_PUSH_T, first=50, mean=0.75),
    "door": replace(_DOOR, env_kwargs={"max_episode_steps": 300}, measure="any success"),
    "cue": _scripted("Cue", cue.demonstrator),
    "obstacle": _scripted("Obstacle", obstacle.Demonstrator()),
    "obstacle_multi_discrete": _scripted("Obstacle", obstacle.Demonstrator(), actions="multi_discrete"),
    "obstacle_dict": _scripted("Obstacle", obstacle.Demonstrator(), actions="dict"),
    "obstacle_pixels": _scripted("Obstacle", obstacle.Demonstrator(), 0.9, pixels=True),
    "fetch_pick": replace(_FETCH, env_kwargs={"max_episode_steps": 70}, measure="last success"),
}
_OWN_SCORES = {"pusht": 0.89, "pusht_without_env": 0.89, "pusht_50": 0.89, "door": 0.32}  # the scripts always succeed
TASKS |= {name: replace(task, own=_OWN_SCORES.get(name, 1)) for name, task in _PEOPLE.items()}
TASKS |= {
    "hidden_cue_control": replace(TASKS["cue"], env_kwargs={"hidden": True}, below=0.65),
    "shuffled_control": replace(TASKS["obstacle_dict"], is_shuffled=True, below=0.2),
    "too_few_control": replace(TASKS["obstacle_dict"], shown=2, below=0.65),
}
