"""Any algorithm for a team: a policy for each kind of agent, which learns from all the steps of that kind.

Where the algorithm's critic can see more than its actor, it sees the whole team. That makes PPO into MAPPO (Yu et al.,
2022), and SAC into MASAC. Any other algorithm gives independent learners.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ding.accel.runtime import Runtime
from ding.core.choices import MASK_COLUMNS
from ding.core.errors import InputError
from ding.core.observations import Packer, blank, part_at
from ding.core.spec import EnvSpec
from ding.core.teams import ACTING, REWARD_OFFSETS
from ding.core.types import Batch, Columns, ReplayPlan, RingPlan
from ding.policy.base import Policy
from ding.policy.carried import Carrier
from ding.policy.config import PolicyConfig, PrivilegedSettings
from ding.rl_utils.agents import INDEX, OWN, TEAM, Kind, Layout, agent_spec, groups, only_acting, with_stand_ins
from ding.utils.files import PathLike, user_path

_DECLARED = (
    *("data", "stochastic", "sample_format", "heeds_masks"),
    *("has_log_prob", "learns_off_policy", "has_second_critic", "keeps_bonus_apart"),
)


def make_policy(algorithm: Any, config: PolicyConfig, spec: EnvSpec, runtime: Runtime, model: Any = None) -> Policy:
    """The algorithm's own policy, or for a team, one of those for each kind of agent."""
    if spec.agents and not issubclass(algorithm, TeamPolicy):
        return TeamPolicy(config, spec, runtime, model, algorithm)
    return algorithm(config, spec, runtime, model)


def mismatches(config: PolicyConfig, spec: EnvSpec, is_new: bool = False) -> list[str]:
    """Where the config disagrees with the env, or with any kind of its agents. A new run also has no unused key."""
    if not spec.agents:
        return config.mismatches(spec) + (config.unused(spec) if is_new else [])
    found, own = config.team_mismatches(spec), config.for_agents(1)
    return found + [
        problem for agents in groups(spec, True) for problem in mismatches(own, agent_spec(spec, agents[0]), is_new)
    ]


def _has_no_choice(mask: Any) -> bool:
    """PettingZoo still gives the observation of an agent that has just ended, for which nothing may be legal."""
    return not any(np.any(part) for part in tree_leaves(mask))


class TeamPolicy(Policy[Any]):
    """Each agent acts on its own observation alone. `members` has the policy of each kind."""

    def __init__(self, config: Any, spec: EnvSpec, runtime: Runtime, model: Any = None, algorithm: Any = None) -> None:
        if model is not None:
            raise InputError(f"model= is not supported for a team, as {spec.name} is. Describe it under policy.model.")
        self._algorithm = algorithm
        vars(self).update({name: getattr(algorithm, name) for name in _DECLARED if algorithm})
        super().__init__(config, spec, runtime)

    def build(self) -> None:
        config, device = self.config, self.runtime.device
        self.layout, self.members = Layout(self.spec), dict[Kind, Any]()
        sees_team = config.central_critic and isinstance(config, PrivilegedSettings)
        for agents in groups(self.spec, config.share_weights):
            kind = Kind(self.spec, agents, config.agent_ids, sees_team, device)
            own = config.for_agents(kind.count, (TEAM,) if sees_team else ())
            member = self.members[kind] = self.make_member(own, kind.spec)
            member.agent_count = kind.count
            self.adopt(kind.name, member.model)
        self._gather_training_state()
        carriers = {kind: member.carrier for kind, member in self.members.items() if member.carrier}
        self.carrier = Carrier.of(**{kind.name: kind.count * own.state_size for kind, own in carriers.items()})
        idle = Packer(space := self.spec.action_space).pack_one(blank(space))
        self._idle = torch.from_numpy(idle).to(device)
        self._lookback = getattr(self.replay_plan(1, False), "lookback", 0)

    def make_member(self, config: PolicyConfig, spec: EnvSpec) -> Policy:
        return self._algorithm(config, spec, self.runtime)

    def _gather_training_state(self) -> None:
        for kind, member in self.members.items():
            self.training_state |= {f"{kind.name}_{name}": part for name, part in member.training_state.items()}

    def add_second_critic(self) -> None:
        for member in self.members.values():
            member.add_second_critic()
        self._gather_training_state()

    def replay_plan(self, round_length: int, on_policy: bool) -> ReplayPlan:
        """A member's batch has a row for each of its agents, at each of the team's steps."""
        kind, member = next(iter(self.members.items()))
        plan = member.replay_plan(round_length, on_policy)
        return replace(plan, windows=-(-plan.windows // kind.count)) if isinstance(plan, RingPlan) else plan

    # Acting.

    def noise(self, count: int) -> np.ndarray:
        parts = [member.noise(count * kind.count).reshape(count, -1) for kind, member in self.members.items()]
        return np.concatenate(parts, -1)

    def extra_inputs(self, count: int, explore: bool) -> Columns:
        return {
            name: column.reshape(count, kind.count, *column.shape[1:])
            for kind, member in self.members.items()
            for name, column in kind.named(member.extra_inputs(count * kind.count, explore)).items()
        }

    def random_action(self, count: int) -> np.ndarray | None:
        parts = [member.random_action(count * kind.count) for kind, member in self.members.items()]
        return None if parts[0] is None else np.concatenate([p.reshape(count, -1) for p in parts], -1, dtype=np.float32)

    @torch.no_grad()
    def decide(self, inputs: Batch) -> Batch:
        """An agent that does not act has one fixed action, and an empty memory."""
        count, actions, states, extras = len(inputs["obs"]), [], {}, dict[str, Tensor]()
        noises = inputs["noise"].split([kind.count * member.actions.size for kind, member in self.members.items()], -1)
        memories = self.carrier.unpack(inputs["state"]) if self.carrier else {}
        for (kind, member), noise in zip(self.members.items(), noises, strict=True):
            given = {"obs": kind.observations(inputs["obs"]), "noise": noise.unflatten(-1, (kind.count, -1))}
            if "obs_mask" in inputs and kind.has_options:
                given["obs_mask"] = kind.masks(inputs["obs_mask"])
            if member.carrier:
                given["state"] = memories[kind.name].unflatten(-1, (kind.count, -1))
                given["prev_reward"] = inputs["prev_reward"][:, None].expand(-1, kind.count)
            given |= kind.own_columns(inputs)
            decision = member.decide({name: column.flatten(0, 1) for name, column in given.items()})
            decision = {name: column.unflatten(0, (count, kind.count)) for name, column in decision.items()}
            acts = (kind.status(inputs["obs"]) == ACTING)[..., None]
            chosen = decision.pop("action").float().reshape(count, kind.count, -1)
            actions.append(torch.where(acts, chosen, kind.actions(self._idle).reshape(kind.count, -1)).flatten(1))
            if member.carrier:
                states[kind.name] = (decision.pop("next_state") * acts).flatten(1)
            extras |= kind.named(decision)
        carried = {"next_state": self.carrier.pack(states)} if self.carrier else {}
        return {"action": torch.cat(actions, -1), **carried, **extras}

    def log_prob(self, obs: Tensor, action: Tensor) -> Tensor:
        """Of the actions of all who act."""
        return sum(  # type: ignore[return-value]
            (member.log_prob(kind.observations(obs), kind.actions(action)) * (kind.status(obs) == ACTING)).sum(-1)
            for kind, member in self.members.items()
        )

    # Learning.

    def learners(self, steps: Columns) -> Iterator[tuple[Policy, Columns]]:
        return ((member, own) for kind, member in self.members.items() if (own := kind.taken(steps)))

    def stay_near(self, reference: Any) -> None:
        for member, theirs in zip(self.members.values(), reference.members.values(), strict=True):
            member.stay_near(theirs)

    def observe(self, steps: Columns) -> None:
        """Whether masks must be given is the team's to know, since only some of its agents may have any."""
        self.act.needs_mask |= "obs_mask" in steps
        unmasked = {name: column for name, column in steps.items() if name not in MASK_COLUMNS}
        for kind, member in self.members.items():
            if own := kind.taken(unmasked, keep_shape=True):
                member.observe(own)

    def learn(self, window: Batch) -> Batch:
        """Each member is given only steps that its agents took, so one that is absent adds nothing to any loss."""
        clock, is_complete, found, priorities = self.runtime.clock, self.layout.is_complete(window), [], []
        start = end = clock.train_iter
        for kind, member in self.members.items():
            steps, acts = kind.steps(window, REWARD_OFFSETS not in window, is_complete)
            if acts is not None and member.learns_off_policy:  # each window is drawn for one of its steps
                if not (acts := acts[self._lookback]).any():
                    continue
                steps = with_stand_ins(steps, acts, self.rng)
            elif acts is not None:
                if not acts.any():
                    continue
                steps, acts = only_acting(steps, acts, keep_shape=self.data != "dataset"), None
            clock.train_iter = start  # the members' updates count once
            found.append(metrics := member.learn(steps))
            end = max(end, clock.train_iter)
            if (priority := metrics.pop("priority", None)) is not None:
                priorities.append((priority if acts is None else priority.flatten() * acts).reshape(-1, kind.count))
        clock.train_iter = end
        metrics = {name: torch.cat([part[name].flatten() for part in found]) for name in found[0]}
        return metrics | ({"priority": torch.cat(priorities, -1).amax(-1)} if priorities else {})

    def prepare(self, window: Batch) -> Batch:
        raise InputError(
            "learn_mode.forward does not take a team's steps. Train it by an entry function, or a Trainer."
        )

    def update(self, batch: Batch) -> Batch:
        raise NotImplementedError  # each member makes its own

    @property
    def executor(self) -> str:
        return next(iter(self.members.values())).executor

    @property
    def type_name(self) -> str:
        return next(iter(self.members.values())).type_name if self._algorithm else super().type_name

    # What users call.

    def compute_single_action(
        self,
        obs: Any,
        state: Any = None,
        prev_action: Any = None,
        prev_reward: Any = None,
        explore: bool = False,
        *,
        action_mask: Any = None,
    ) -> tuple[Any, Any, dict[str, Any]]:
        """As for one agent, but with dicts by agent. Any of the agents may be given, down to one alone."""
        for name, value in {"obs": obs, "state": state, "action_mask": action_mask, "prev_action": prev_action}.items():
            if not isinstance(value, Mapping) and (value is not None or name == "obs"):
                raise InputError(
                    f"{name} must be a dict by agent, since {self.spec.name} is a team, not {value!r:.80}."
                )
        actions, states, infos = {}, {}, {}
        for agent in [key for key in obs if str(key) in self.spec.agents] or obs:  # PettingZoo allows other keys
            (kind, member, index), seen = self._find(agent), obs[agent]
            if self._needs_given_masks and kind.has_options and agent not in (action_mask or {}):
                raise InputError(
                    f"This team was trained with masks of legal actions, and {agent} would take illegal ones without. "
                    "Give compute_single_action action_mask={a: infos[a]['action_mask'] for a in env.agents}."
                )
            if isinstance(prev_reward, Mapping) and member.recurrence and member.recurrence.reads_reward:
                raise InputError("prev_reward must be the team's reward: the mean over all its agents, or their sum.")
            mask = [part_at(seen, path) for path in kind.own.mask_paths] or (action_mask or {}).get(agent)
            actions[agent], states[agent], infos[agent] = member.compute_single_action(
                {OWN: seen, INDEX: index},
                (state or {}).get(agent),
                (prev_action or {}).get(agent),
                None if isinstance(prev_reward, Mapping) else prev_reward,
                explore,
                action_mask=None if _has_no_choice(mask) else mask,
            )
        return actions, states if self.carrier else None, infos

    @property
    def _needs_given_masks(self) -> bool:
        return self.act.needs_mask and not any(kind.own.mask_paths for kind in self.members)

    def _find(self, agent: Any) -> tuple[Kind, Any, int]:
        for kind, member in self.members.items():
            if str(agent) in kind.agents:
                return kind, member, kind.agents.index(str(agent))
        raise InputError(f"The team of {self.spec.name} has no agent {agent!r}. It has: {', '.join(self.spec.agents)}.")

    def export(self, path: PathLike, agent: Any = None) -> None:
        """Write the greedy policy of one agent as an ONNX file, or else those of all. docs/teams.md has the names."""
        from ding.policy.export import Exported, export_all

        parts = []
        for name in self.spec.agents if agent is None else [agent]:
            kind, member, index = self._find(name)
            known: dict[Any, np.ndarray] = {(INDEX,): np.eye(kind.count, dtype=np.float32)[index]}
            is_masked = self._needs_given_masks and kind.has_options
            parts.append(Exported(member, kind.own, is_masked, (OWN,), known, () if agent is not None else (name,)))
        export_all(parts, self.spec.name, user_path(path))
