"""Cuts a team's steps into those of its agents. The agents of one kind become rows, for one policy to learn from."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch
from gymnasium.spaces import Dict, Discrete
from torch import Tensor

from ding.core.choices import MASK_COLUMNS, option_counts
from ding.core.observations import Packer, packed_shape
from ding.core.packed import as_floats, columns_by_leaf
from ding.core.spec import EnvSpec
from ding.core.teams import ABSENT, ACTING, REWARD_OFFSETS, STATE, STATUS, kind_of
from ding.core.types import Batch, Columns

OWN, INDEX, TEAM = "own", "index", "team"
"""The keys of an agent's observation: what the env gives it, its place in its kind, and what only a critic sees."""


class Layout:
    """Where the parts of a team's packed observations are."""

    def __init__(self, spec: EnvSpec) -> None:
        self.space = cast(Dict, spec.observation_space)
        self.dtype = Packer(self.space).dtype
        whole_keys = [STATE] if STATE in self.space.spaces else list(spec.agents)
        self.whole_space = Dict([(key, self.space[key]) for key in whole_keys])
        self._whole, self._status = self.columns(whole_keys), self.columns([STATUS])

    def columns(self, keys: Collection[str]) -> slice:
        """Of keys that stand next to each other."""
        found = [own for leaf, own in columns_by_leaf(self.space, self.dtype == np.uint8) if leaf.path[0] in keys]
        return slice(found[0].start, found[-1].stop)

    def whole(self, obs: Tensor) -> Tensor:
        """The env's state, or else every agent's observation."""
        return obs[..., self._whole]

    def status(self, obs: Tensor) -> Tensor:
        """[..., agent]"""
        return as_floats(obs[..., self._status])

    def is_complete(self, steps: Batch) -> bool:
        """Whether every agent takes part in all these steps, and none ends before the others."""
        stays = (self.status(steps["next_obs"]) == ACTING) | steps["terminated"][..., None]
        return bool((stays & (self.status(steps["obs"]) == ACTING)).all())


def groups(spec: EnvSpec, share_weights: bool) -> Iterator[tuple[str, ...]]:
    """The agents of each kind."""
    observations: Any = spec.observation_space

    def kind(agent: str) -> Any:
        return kind_of(agent, observations[agent], spec.action_space[agent]) if share_weights else agent

    return (tuple(agents) for _, agents in groupby(spec.agents, kind))


def agent_spec(spec: EnvSpec, agent: str) -> EnvSpec:
    observations: Any = spec.observation_space
    own = dict(observation_space=observations[agent], action_space=spec.action_space[agent])
    return replace(spec, name=f"{spec.name} (agent {agent})", **own)


class Kind:
    """Agents that share a policy, whose env is `spec`. `name` sets that policy's own columns apart in the replay."""

    def __init__(self, team: EnvSpec, agents: tuple[str, ...], with_index: bool, with_team: bool, device: Any) -> None:
        first, self.count = team.agents.index(agents[0]), len(agents)
        self.agents, self.name, self.places = agents, f"agents_{first}", slice(first, first + self.count)
        self.own, self._layout, self._with_team = agent_spec(team, agents[0]), Layout(team), with_team
        self.has_index = with_index and self.count > 1
        parts: list[tuple[str, Any]] = [(OWN, self.own.observation_space)]
        parts += [(INDEX, Discrete(self.count))] * self.has_index + [(TEAM, self._layout.whole_space)] * with_team
        self.spec = replace(self.own, observation_space=Dict(parts))
        self._is_float = Packer(self.spec.observation_space).dtype == np.float32
        self._indices = torch.tensor(np.arange(self.count, dtype=np.float32)[:, None].view(self._layout.dtype)).to(
            device
        )

        def columns(width: Any) -> slice:
            start = sum(width(team.action_space[agent]) for agent in team.agents[:first])
            return slice(start, start + self.count * width(self.own.action_space))

        self._obs = self._layout.columns(agents)
        self._actions = columns(lambda space: math.prod(packed_shape(space)))
        self._options = columns(lambda space: sum(option_counts(space)))
        self.has_options = self._options.stop > self._options.start

    # From [..., the team's values] to [..., agent, its values].

    def observations(self, obs: Tensor) -> Tensor:
        parts = [own := obs[..., self._obs].unflatten(-1, (self.count, -1))]
        if self.has_index:
            parts.append(self._indices.to(obs.device).expand(*own.shape[:-1], -1))
        if self._with_team:
            parts.append(self._layout.whole(obs).unsqueeze(-2).expand(*own.shape[:-1], -1))
        return as_floats(torch.cat(parts, -1)) if self._is_float else torch.cat(parts, -1)

    def actions(self, action: Tensor) -> Tensor:
        return action[..., self._actions].unflatten(-1, (self.count, *packed_shape(self.own.action_space)))

    def masks(self, mask: Tensor) -> Tensor:
        return mask[..., self._options].unflatten(-1, (self.count, -1))

    def status(self, obs: Tensor) -> Tensor:
        return self._layout.status(obs)[..., self.places]

    def own_columns(self, team: Batch) -> Batch:
        """Those that `named` has named, [..., agent, ...]."""
        return {name.partition(".")[2]: column for name, column in team.items() if name.startswith(f"{self.name}.")}

    def named(self, columns: dict[str, Any]) -> dict[str, Any]:
        return {f"{self.name}.{name}": column for name, column in columns.items()}

    def split(self, team: Batch) -> Batch:
        """From steps, [time, batch, ...], to [time, batch, agent, ...]. All have the team's reward and ends."""
        steps = {
            name: column[..., None].expand(-1, -1, self.count) for name, column in team.items() if column.ndim == 2
        }
        steps |= {name: self.observations(team[name]) for name in ("obs", "next_obs")}
        steps |= {name: self.masks(team[name]) for name in MASK_COLUMNS if name in team and self.has_options}
        return steps | {"action": self.actions(team["action"])} | self.own_columns(team)

    def ends(self, team: Batch, is_shared: bool) -> Batch:
        """Each agent's flags. One that leaves has terminated, unless a mate stays to go on with a shared return."""
        later, terminated = self.status(team["next_obs"]), team["terminated"][..., None]
        goes_on = (later == ACTING).any(-1, keepdim=True) & is_shared
        terminated = terminated | ((later == ABSENT) & ~goes_on)
        return {"terminated": terminated, "truncated": ~terminated & (team["truncated"][..., None] | (later != ACTING))}

    def steps(self, team: Batch, is_shared: bool, is_complete: bool = False) -> tuple[Batch, Tensor | None]:
        """Each agent's own reward and ends, [time, batch * agent, ...]. Unless `is_complete`, also who acts."""
        steps = self.split(team)
        if "reward" in steps and REWARD_OFFSETS in team:
            steps["reward"] = steps["reward"] + team[REWARD_OFFSETS][..., self.places]
        if is_complete:
            return as_rows(steps), None
        acts = self.status(team["obs"]) == ACTING
        steps |= self.ends(team, is_shared)
        steps |= self._handed_over(steps, self.status(team["next_obs"]) == ACTING) if is_shared else {}
        steps["truncated"] = steps["truncated"] | ~acts
        steps["first"] = steps["first"] | torch.cat([torch.zeros_like(acts[:1]), ~acts[:-1]])
        return as_rows(steps), acts.flatten(1)

    def taken(self, team: Columns, keep_shape: bool = False) -> Columns | None:
        """The same on the host, as `only_acting` leaves them. None if no agent of this kind acts."""
        given = {name: torch.from_numpy(np.require(column, None, "W")) for name, column in team.items()}
        steps, acts = self.steps(given, False, keep_shape and self._layout.is_complete(given))
        if acts is not None:
            if not acts.any():
                return None
            steps = only_acting(steps, acts, keep_shape)
        return {name: column.numpy() for name, column in steps.items()}

    def _handed_over(self, steps: Batch, stays: Tensor) -> Batch:
        """So that a shared return can go on, the last step of one who leaves leads to the view of a mate who stays."""
        own = torch.arange(self.count, device=stays.device)
        mate = torch.where(stays | ~stays.any(-1, keepdim=True), own, stays.float().argmax(-1, keepdim=True))
        names = [name for name in ("next_obs", "next_obs_mask") if name in steps]
        return {name: steps[name].take_along_dim(mate[..., None], 2) for name in names}


def as_rows(steps: Batch) -> Batch:
    """From [time, batch, agent, ...] to [time, batch * agent, ...]."""
    return {name: column.flatten(1, 2).contiguous() for name, column in steps.items()}


def only_acting(steps: Batch, acts: Tensor, keep_shape: bool) -> Batch:
    """The steps that were taken, in order, as [row, 1, ...]. To keep their shape, the first of them come again."""
    length, width = acts.shape
    rows = acts.T.flatten().nonzero()[:, 0]
    is_last = rows.roll(-1) != rows + 1
    if keep_shape:
        turn = torch.arange(length * width, device=rows.device) % len(rows)
        rows, is_last = (column[turn].view(width, length).T for column in (rows, is_last))
    else:
        rows, is_last = rows[:, None], is_last[:, None]
    kept = {name: column[rows % length, rows // length] for name, column in steps.items()}
    is_last = is_last | (rows % length == length - 1)
    is_last[-1] = True
    if "edge" in kept:
        return kept | {"edge": kept["edge"] | is_last}
    return kept | {"truncated": kept["truncated"] | (is_last & ~kept["terminated"])}


def with_stand_ins(steps: Batch, acts: Tensor, rng: np.random.Generator) -> Batch:
    """For windows that are each drawn for one step. Where the agent did not act, another's window stands in."""
    source, is_kept = np.arange(len(acts)), acts.cpu().numpy()
    source[~is_kept] = rng.choice(source[is_kept], np.count_nonzero(~is_kept))
    index = torch.from_numpy(source).to(steps["obs"].device)
    return {name: column[:, index] for name, column in steps.items()}
