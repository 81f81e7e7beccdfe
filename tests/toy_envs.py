"""Envs whose right answers can be worked out by hand."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


class Counter(gym.Env):
    """Observes (episode, step), and pays `reward` a step. `fault` strikes at step `fault_at` of the env's life."""

    made = 0

    def __init__(self, length=3, ending="truncated", continuous=False, reward=1.0, offset=0.0, fault=None, fault_at=5):
        Counter.made += 1
        self.observation_space = Box(-np.inf, np.inf, (2,))
        self.action_space = Box(-2, 2, (1,)) if continuous else Discrete(2)
        self.length, self.ending, self.reward, self.offset = length, ending, reward, offset
        self.fault, self.fault_at = fault, fault_at
        self.episode, self.life = -1, 0

    def observe(self):
        return np.array([self.episode, self.time], np.float32) + self.offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time, self.life = self.time + 1, self.life + 1
        fault = self.fault if self.life == self.fault_at else None
        if fault == "raise":
            raise KeyError("the gearbox broke")
        if fault == "exit":
            os._exit(7)
        if fault == "interrupt":
            raise KeyboardInterrupt
        obs = self.observe() * (np.nan if fault == "observation" else 1)
        over = self.time == self.length
        reward = np.inf if fault == "reward" else self.reward
        return obs, reward, over and self.ending != "truncated", over and self.ending != "terminated", {}


class Match(gym.Env):
    """One step: pays for the action that matches the observation, in spaces of awkward kinds."""

    def __init__(self, continuous=False):
        self.observation_space = Discrete(2, start=5)
        self.action_space = Box(10.1, 20.1, (1, 2), np.float64) if continuous else Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return 5 + self.side, {}

    def step(self, action):
        assert self.action_space.contains(action)
        chosen = action + 1 if isinstance(self.action_space, Discrete) else (action.mean() - 10.1) / 10
        return 5, 1 - abs(float(chosen) - self.side), True, False, {}


class Line(gym.Env):
    """Twelve steps on a line, with a goal at each end. The reward, which imitation must not see, is the position."""

    def __init__(self, continuous=False, reward_scale=1.0):
        self.observation_space = Box(-1, 1, (1,))
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(3)
        self.reward_scale = reward_scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.1, 0.1, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        push = action - 1 if isinstance(self.action_space, Discrete) else action
        self.position = np.clip(self.position + 0.2 * push, -1, 1).astype(np.float32)
        return self.position, self.reward_scale * float(self.position[0]), False, False, {}


class GlobalNoise(Counter):
    """Draws from NumPy's global generator, as careless envs do."""

    def observe(self):
        return np.random.random(2).astype(np.float32)


gym.register("Counter-v0", Counter)
gym.register("Match-v0", Match)
gym.register("Line-v0", Line, max_episode_steps=12)
gym.register("GlobalNoise-v0", GlobalNoise)


class Still(Counter):
    """Lends its spaces to made-up steps, and has no scale of its own."""

    def observe(self):
        return np.zeros(2, np.float32)


class Corridor(gym.Env):
    """Three steps forward leave it. Stepping back, the agent may loiter for 50."""

    def __init__(self):
        self.observation_space, self.action_space = Box(0, 3, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return np.float32([0]), {}

    def step(self, action):
        self.cell = max(self.cell + 2 * action - 1, 0)
        return np.float32([self.cell]), 0.0, bool(self.cell == 3), False, {}


gym.register("Still-v0", Still)
gym.register("Corridor-v0", Corridor, max_episode_steps=50)


class Recall(gym.Env):
    """Shows a cue, then nothing. The third action is paid for matching the cue."""

    def __init__(self, continuous=False):
        self.observation_space = Box(-1, 1, (2,))
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.time += 1
        chosen = action if isinstance(self.action_space, Discrete) else (action[0] + 1) / 2
        over = self.time == 3
        return np.float32([0, self.time / 3]), over * (1 - abs(float(chosen) - self.cue)), over, False, {}


def _picture(shape, dtype=np.uint8, high=255):
    """Bright in its first or its last third."""

    def draw(side):
        values = np.zeros(np.prod(shape), dtype)
        values[np.array_split(np.arange(len(values)), 3)[2 * side]] = high
        return values.reshape(shape)

    return Box(0, high, shape, dtype), draw


def _nested():
    image, draw = _picture((9, 9, 3))
    inner = Tuple([Discrete(3, start=1), Box(-5, 5, (2,), np.float64)])
    space = Dict({"camera": image, "joints": inner})
    return space, lambda side: {"camera": draw(0), "joints": (2, np.array([side - 0.5, 0.25]))}


VIEWS = {
    "channels last": _picture((12, 10, 3)),
    "channels first": _picture((4, 36, 36)),
    "grey": _picture((8, 8)),
    "stacked colour": _picture((2, 10, 10, 3)),
    "float image": _picture((1, 10, 10), np.float32, 1),
    "multi discrete": (MultiDiscrete([3, 2], start=[0, 4]), lambda side: np.array([1, 4 + side])),
    "multi binary": (MultiBinary(3), lambda side: np.int8([1, side, 0])),
    "tuple": (Tuple([Discrete(4), Discrete(2)]), lambda side: (3, side)),
    "dict": (
        Dict({"b": Box(-1, 1, (2,)), "a": Discrete(2)}),
        lambda side: {"a": side, "b": np.float32([0.5, -0.5])},
    ),
    "dict with an image": _nested(),
}


class Views(Match):
    """`Match`, seen through one of `VIEWS`."""

    def __init__(self, view, continuous=False):
        super().__init__(continuous)
        self.observation_space, self.show = VIEWS[view]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(self.side), {}

    def step(self, action):
        return self.show(0), *super().step(action)[1:]


gym.register("Recall-v0", Recall)
gym.register("Views-v0", Views)


class Fragile(Line):
    """`Line`, except that `fault` strikes once in all, at step `fault_at` of the life of the first env to get there."""

    def __init__(self, fault, fault_at, mark="struck", **options):
        super().__init__(**options)
        self.fault, self.fault_at, self.life, self.mark = fault, fault_at, 0, Path(mark)

    def step(self, action):
        self.life += 1
        if self.life == self.fault_at and self.is_first():
            if self.fault == "raise":
                raise KeyError("the gearbox broke")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "hang":
                time.sleep(600)
            signal.raise_signal(signal.Signals[self.fault])
        return super().step(action)

    def is_first(self):
        try:
            self.mark.touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


gym.register("Fragile-v0", Fragile, max_episode_steps=12)


class Dock(Line):
    """`Line`, with success near its right end. With `flag=False` it says nothing of that, and with "never" it lies."""

    def __init__(self, flag=True, **options):
        super().__init__(**options)
        self.flag = flag

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"is_success": self.flag is True and bool(self.position[0] > 0.85)} if self.flag else {}


gym.register("Dock-v0", Dock, max_episode_steps=12)
