"""An imitation model for each kind of a team's agents, which judges each agent's step alone (Song et al., 2018).

It learns from as many demonstrations as the kind has agents, and pays each agent for its own part.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ding.core.errors import InputError
from ding.core.teams import ACTING
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, known_transitions, marked
from ding.data.replay.recorded import one_env
from ding.data.replay.view import ReplayView
from ding.reward_model.base import Context
from ding.reward_model.imitation.base import ImitationModel
from ding.rl_utils.agents import Kind, groups

_READ = ("obs", "action", "next_obs", "terminated", "truncated")


@dataclass(frozen=True)
class _AgentReplay:
    """The steps of one kind, among those of the team."""

    team: ReplayView
    kind: Kind
    model: ImitationModel

    def sample(self, count: int, columns: Collection[str]) -> Batch:
        """While no agent of this kind has acted, the expert's steps stand in, from which there is nothing to learn."""
        steps, acts = _own_steps(self.kind, self.team.sample(count, _READ))
        if not len(rows := acts.flatten().nonzero()[:, 0].cpu().numpy()):
            return self.model.expert_steps(self.model.rng.integers(len(self.model.demos), size=count))
        index = self.model.runtime.tensor(self.model.rng.choice(rows, count))
        return {name: steps[name].flatten(0, 1)[index] for name in columns}


def _own_steps(kind: Kind, team: Batch) -> tuple[Batch, Tensor]:
    """[..., agent, ...], and who acts. An agent that leaves has terminated."""
    steps = {name: kind.observations(team[name]) for name in ("obs", "next_obs")} | {
        "action": kind.actions(team["action"])
    }
    return steps | kind.ends(team, is_shared=False), kind.status(team["obs"]) == ACTING


class ByAgent(ImitationModel[Any]):
    """`members` are models of the class `registered`, which draw single steps from the replay."""

    def __init__(self, registered: type, config: Any, context: Context) -> None:
        super().__init__(config, context)
        self.members: dict[Kind, Any] = {}
        for agents in groups(context.spec, share_weights=True):
            kind = Kind(context.spec, agents, with_index=config.agent_ids, with_team=False, device=self.device)
            random = (context.random_steps and kind.taken(context.random_steps)) or {}
            member = registered(config, replace(context, spec=kind.spec, random_steps=random))
            self.members[kind] = member
            self.adopt(kind.name, member.scoring_state)
            self.training_state |= kind.named(member.training_state)
            self.running_state |= kind.named(member.running_state)

    def set_demos(self, demos: Demos) -> None:
        self.demos = demos
        known = known_transitions(demos, reads_final_obs=True) if self.config.state_only else demos
        team = one_env(known) | {"unknown_end": marked(known, "unknown_end")[:, None]}
        for kind, member in self.members.items():
            if (steps := kind.taken(team)) is None:
                raise InputError(
                    f"The demonstrations hold no step of the agent {kind.agents[0]}, so it cannot imitate."
                )
            if not member.context.random_steps:  # it joins later than random play gets
                member.context = replace(member.context, random_steps=steps)
            rows = {name: column[:, 0] for name, column in steps.items()}
            own: dict[str, Any] = {name: rows[name] for name in (*_READ, "unknown_end")}
            member.set_demos(Demos(**own, reward=None, episode=rows["first"].cumsum() - 1))

    def observe_round(self, steps: Columns) -> None:
        for member in self.members.values():
            member.observe_round(steps)  # it only counts them

    def train(self, replay: ReplayView) -> Batch:
        found = [member.train(_AgentReplay(replay, kind, member)) for kind, member in self.members.items()]
        found = [metrics for metrics in found if metrics]
        return {name: torch.cat([metrics[name] for metrics in found]) for name in (found[0] if found else ())}

    def _paid(self, team: Batch, method: str) -> Tensor:
        """[..., agent]"""
        parts = [(member, *_own_steps(kind, team)) for kind, member in self.members.items()]
        return torch.cat([getattr(member, method)(steps) * acts for member, steps, acts in parts], -1)

    def reward(self, steps: Batch) -> Tensor:
        return self._paid(steps, "reward").mean(-1)

    def score(self, steps: Batch) -> Tensor:
        return self.score_agents(steps)[0]

    def score_agents(self, steps: Batch) -> tuple[Tensor, Tensor]:
        mean = (own := self._paid(steps, "score")).mean(-1)
        return mean, own - mean[..., None]

    def extra_scoring_state(self) -> dict[str, Any]:
        return {kind.name: member.extra_scoring_state() for kind, member in self.members.items()}

    def load_extra_scoring_state(self, state: Mapping[str, Any]) -> None:
        for kind, member in self.members.items():
            member.load_extra_scoring_state(state[kind.name])
