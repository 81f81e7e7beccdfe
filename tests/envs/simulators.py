"""Vector envs whose every step is known, and mocks of three simulators' interfaces as their sources have them."""

from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

NEXT, SAME, DISABLED = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED
CLOCK = Box(0, 1e4, (2,))


class Clock(gym.Env):
    """Observes (its index, the step), and pays the step. Env i lasts 3 + i steps; odd ones terminate, and succeed."""

    observation_space, action_space = CLOCK, Discrete(2)

    def __init__(self, index):
        self.index = index

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([self.index, 0]), {"action_mask": np.int8([1, 0])}

    def step(self, action):
        assert action == self.time % 2
        self.time += 1
        over, is_odd = self.time == 3 + self.index, bool(self.index % 2)
        info = {"action_mask": np.int8([1 - self.time % 2, self.time % 2]), "is_success": over and is_odd}
        return np.float32([self.index, self.time]), self.time, over and is_odd, over and not is_odd, info


def synced(mode, num_envs):
    return SyncVectorEnv([lambda index=index: Clock(index) for index in range(num_envs)], autoreset_mode=mode)


class Clocks(VectorEnv):
    """The same in torch. It fills the same buffers at each step. `spoil` changes what the 20th step returns."""

    made = 0

    def __init__(self, mode, num_envs, shows_last=True, spoil=None, device="cpu"):
        Clocks.made += 1
        self.metadata, self.num_envs = {"autoreset_mode": mode}, num_envs
        self.single_observation_space, self.single_action_space = CLOCK, Discrete(2)
        self.shows_last, self.spoil, self.life = shows_last, spoil, 0
        self.obs = torch.zeros(num_envs, 2, device=device)
        self.index, self.time = self.obs.unbind(1)
        self.index.copy_(torch.arange(num_envs, device=device))

    def info(self):
        return {"action_mask": torch.stack([self.time % 2 == 0, self.time % 2 == 1], 1)}

    def reset(self, *, seed=None, options=None):
        assert options is None or self.metadata["autoreset_mode"] == DISABLED
        self.time.mul_(0 if options is None else ~options["reset_mask"])
        return self.obs, self.info()

    def step(self, actions):
        assert actions.device == self.obs.device
        self.time.copy_(torch.where(self.time == 3 + self.index, 0, self.time + 1))
        over, is_odd, reward = self.time == 3 + self.index, self.index % 2 == 1, self.time.clone()
        info = self.info() | {"is_success": over & is_odd}
        if self.metadata["autoreset_mode"] == SAME:
            last = {"final_obs": self.obs.clone(), "final_info": dict(info)} if self.shows_last else {}
            self.time.mul_(~over)
            info |= self.info() | last | ({"is_success": over & False} if last else {})
        self.life += 1
        outcome = self.obs, reward, over & is_odd, over & ~is_odd, info
        return self.spoil(*outcome) if self.spoil and self.life == 20 else outcome


class _Aim:
    """Episodes of five steps, in which an action is paid for being near a target. The critic may see the step."""

    def start(self, count):
        self.num_envs, self.time = count, torch.zeros(count)
        self.target = torch.zeros(count, 1)

    def restart(self, which):
        self.time[which] = 0
        self.target[which] = torch.rand(self.num_envs, 1)[which] - 0.5

    def advance(self, actions):
        self.time += 1
        return 1 - (actions - self.target)[:, 0].abs(), self.time == 5


class IsaacLabEnv(gym.Env, _Aim):
    """A plain env with batched spaces and unbounded actions. It keeps its buffers, and hides the last observation."""

    is_vector_env = True
    metadata: ClassVar = {"render_modes": [None], "autoreset_mode": SAME}
    max_episode_length = 5

    def __init__(self, cfg):
        self.start(cfg.scene.num_envs)
        self.single_observation_space = Dict(policy=Box(-np.inf, np.inf, (1,)), critic=Box(-np.inf, np.inf, (2,)))
        self.single_action_space = Box(-np.inf, np.inf, (1,))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.extras = {"log": {"Episode_Reward/aim": torch.tensor(0.0)}}

    def observe(self):
        return {"policy": self.target, "critic": torch.cat([self.target, self.time[:, None]], 1)}

    def reset(self, seed=None, env_ids=None, options=None):
        self.restart(slice(None))
        return self.observe(), self.extras

    def step(self, action):
        reward, time_outs = self.advance(action)
        self.restart(time_outs)
        return self.observe(), reward, torch.zeros_like(time_outs), time_outs, self.extras


gym.register("Isaac-Aim-v0", IsaacLabEnv, disable_env_checker=True)


def isaac_lab(num_envs):
    return gym.make("Isaac-Aim-v0", cfg=SimpleNamespace(scene=SimpleNamespace(num_envs=num_envs)))


class ManiSkillVectorEnv(VectorEnv, _Aim):
    """Only at a step that ends some episode does it give `final_observation` and `final_info`, for all envs."""

    def __init__(self, num_envs):
        self.start(num_envs)
        self.metadata = {"autoreset_mode": SAME}
        self.single_observation_space, self.single_action_space = Box(-np.inf, np.inf, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.restart((options or {}).get("env_idx", slice(None)))
        return self.target.clone(), {"success": torch.zeros(self.num_envs, dtype=torch.bool), "reconfigure": False}

    def step(self, actions):
        reward, truncations = self.advance(actions)
        obs, info = self.target.clone(), {"success": reward > 0.8}
        if truncations.any():
            last = {"final_observation": obs, "final_info": info, "_final_info": truncations}
            obs, info = self.reset(options={"env_idx": truncations.nonzero()[:, 0]})
            info |= last
        return obs, reward, torch.zeros_like(truncations), truncations, info


class BraxState(NamedTuple):
    obs: dict
    reward: object
    done: object
    info: dict


class BraxTraining:
    """What Playground's `wrap_for_brax_training` gives: pure functions of a state, whose `done` covers `truncation`."""

    observation_size: ClassVar = {"state": (1,), "privileged_state": (2,)}
    action_size = 1

    def _state(self, target, time, reward, done):
        import jax.numpy as jnp

        obs = {"state": target, "privileged_state": jnp.concatenate([target, time[:, None]], 1)}
        return BraxState(obs, reward, done, {"steps": time, "truncation": done})

    def reset(self, keys):
        import jax

        target = jax.vmap(lambda key: jax.random.uniform(key, (1,)))(keys) - 0.5
        return self._state(target, *[0 * target[:, 0]] * 3)

    def step(self, state, action):
        time = state.info["steps"] * (1 - state.done) + 1
        return self._state(state.obs["state"], time, 1 - abs(action - state.obs["state"])[:, 0], 1.0 * (time == 5))
