"""Teams whose right answers can be worked out by hand."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

from tests.helpers import pair


class Cues(ParallelEnv):
    """Each agent sees a cue of its own and the time, and is paid 1 for the action that the cue names.

    `shifts` has each agent's first step, its last, and how that ends. `kinds` has "box", "image" or a count.
    With `masks`, the option after the right one is illegal.
    """

    metadata = {"name": "cues"}  # noqa: RUF012
    render_mode = None

    def __init__(self, shifts=None, kinds=None, masks=None, has_state=True, pay=1.0):
        self.shifts = shifts or dict.fromkeys(kinds or ["a_0", "a_1"], (0, 3, "truncated"))
        self.possible_agents, self.kinds, self.masks = list(self.shifts), kinds or {}, masks
        self.has_state, self.pay = has_state, pay

    def count(self, agent):
        return kind if isinstance(kind := self.kinds.get(agent, 3), int) else 3

    def observation_space(self, agent):
        if self.kinds.get(agent) == "image":
            return Box(0, 255, (8, 8, 1), np.uint8)
        space = Box(-np.inf, np.inf, (self.count(agent) + 1,))
        return (
            Dict(observation=space, action_mask=Box(0, 1, (self.count(agent),), np.int8))
            if self.masks == "obs"
            else space
        )

    def action_space(self, agent):
        return Box(0, 2, (1,)) if self.kinds.get(agent) == "box" else Discrete(self.count(agent))

    def state(self):
        if not self.has_state:
            raise NotImplementedError
        return np.array([*self.cues.values(), self.time], np.float32)

    def mask(self, agent):
        return (np.arange(self.count(agent)) != (self.cues[agent] + 1) % self.count(agent)).astype(np.int8)

    def seen(self, agent):
        if self.kinds.get(agent) == "image":
            return np.full((8, 8, 1), 100 * self.cues[agent], np.uint8)
        obs = np.append(np.eye(self.count(agent))[self.cues[agent]], self.time).astype(np.float32)
        return {"observation": obs, "action_mask": self.mask(agent)} if self.masks == "obs" else obs

    def advance(self, acted):
        self.cues = {agent: int(self.rng.integers(self.count(agent))) for agent in self.possible_agents}
        self.agents = [agent for agent, (first, last, _) in self.shifts.items() if first <= self.time <= last]
        told = dict.fromkeys([*acted, *self.agents])
        infos = {agent: {"action_mask": self.mask(agent)} if self.masks == "info" else {} for agent in told}
        return {agent: self.seen(agent) for agent in told}, infos

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        return self.advance([])

    def step(self, actions):
        assert actions.keys() == set(self.agents)
        rewards = {}
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            assert not self.masks or self.mask(agent)[action]
            rewards[agent] = self.pay * max(1 - abs(np.sum(action) - self.cues[agent]), 0)
        ending = {agent: how if last == self.time else None for agent, (_, last, how) in self.shifts.items()}
        self.time += 1
        obs, infos = self.advance(actions)
        flags = ({agent: ending[agent] == how for agent in actions} for how in ("terminated", "truncated"))
        return obs, rewards, *flags, infos


def follow_cues(observations):
    return {
        agent: int((obs["observation"] if isinstance(obs, dict) else obs)[:-1].argmax())
        for agent, obs in observations.items()
    }


# One leaves, one is cut early, one joins late, and the last is cut with the episode.
SHIFTS = {
    "a_0": (0, 1, "terminated"),
    "a_1": (0, 0, "truncated"),
    "a_2": (2, 3, "terminated"),
    "a_3": (0, 3, "truncated"),
}
MIXED = {"a_0": 3, "b_0": 2, "a_1": 3}


def config(name, make=Cues, settings=None):
    main, create = pair(name, settings=settings)
    del main["env"]["env_id"], main["env"]["env_kwargs"]
    main["env"]["make"], create["env"]["type"] = make, "function"
    return main, create


def team_return(policy, make, episodes=20):
    """The mean over the agents, on the plain env."""
    env, total = make(), 0.0
    for episode in range(episodes):
        (obs, infos), state = env.reset(seed=10_000 + episode), None
        while env.agents:
            masks = {agent: infos[agent].get("action_mask") for agent in env.agents}
            actions, state, _ = policy.compute_single_action({a: obs[a] for a in env.agents}, state, action_mask=masks)
            obs, rewards, _, _, infos = env.step(actions)
            total += sum(rewards.values()) / len(env.possible_agents)
    return total / episodes
