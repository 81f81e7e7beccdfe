"""The run of `imitate(improve=True)`: RL from the cloner, on the env's success flag or else on its reward."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ding.builder.envs import random_steps_of
from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.job import Job, build_job
from ding.builder.outcomes import has_sparse_goals, with_outcomes
from ding.builder.resuming import stored_config
from ding.config.files import NamedPair, Tree, dotted, merged, set_setting
from ding.config.settings import settings_of
from ding.data.demos.base import episode_lengths
from ding.imitation.cloning import Cloning
from ding.imitation.design import Design, from_evidence
from ding.imitation.evidence import Evidence
from ding.imitation.recipe import CLONER, IMPROVER, Goal, improving_config
from ding.pipeline.ranking import DISTANCE
from ding.policy.offline.sequence_bc import ClonerSettings
from ding.utils.log import quietly

_LONGEST_CHUNK = 8  # a longer one leaves too few choices to learn from


class Improvement:
    """`given` is from `for_cloner`, with the user's budget. `known` has the env's spec and the demonstrations."""

    def __init__(self, given: NamedPair, known: Inputs) -> None:
        assert known.dataset is not None
        self._given, self._known, self._demos = given, known, known.dataset
        self._cloning = Cloning(_for_trials(given), known)
        self.choices: list[str] = []
        self.experiment = self._bound(Design(), Goal(by_success=False, replays=False, relabels=False))

    def build(self, seed: int | None, resources: ExitStack) -> Job:
        if self.experiment.resumes and (stored := stored_config(self.experiment.run.exp_name)):
            experiment = self._as_it_began(stored[0])
        else:
            # A memory rules out replaying the demonstrations, so it is used only where they call for one.
            design = from_evidence(Evidence(self._demos, self._known.spec))
            design, score = self._cloning.tried(design, seed, DISTANCE, tries_memory=False)
            self.choices += self._cloning.choices(cloner := self._cloning.experiment(design, DISTANCE), design)
            experiment = self._bound(design, self._goal(score.success is not None, bool(cloner.policy.cells)))
        return build_job(experiment, seed, resources, read_inputs(experiment, known=self._known))

    def _goal(self, has_flag: bool, has_memory: bool) -> Goal:
        """What to train on, and whether the demonstrations say what their steps were worth."""
        env, spec, demos = self.experiment.env, self._known.spec, self._demos
        if not has_flag and demos.is_success is not None and demos.is_success.any():  # it may be given only when true
            has_flag = not random_steps_of(self.experiment, spec, 0)["env_reward"].any()
        by_success = dotted(self._given[0]).get("env.success_reward", has_flag)
        has_goals = has_sparse_goals(env, spec, demos)
        if by_success:
            self.choices.append("It trains on the env's success flag, and not on its reward.")
            is_known = with_outcomes(demos, env, spec).is_success is not None
            lack = (
                "they do not say which episodes succeeded. A column is_success would, or env.expert_success_rate=1 if "
                "all did"
            )
        else:
            why = "it was set so" if has_flag else "the env has reported no success flag"
            self.choices.append(f"It trains on the env's reward, since {why}.")
            is_known, lack = demos.reward is not None and bool(demos.reward.any()), "they hold no rewards"
        if has_memory or demos.full_lengths is not None:
            is_known, lack = False, "the policy has a memory" if has_memory else "they are only some of the steps"
        self.choices.append(
            "The demonstrations are cloned, and then replayed beside the policy's own steps."
            if is_known
            else f"The demonstrations are cloned, but not replayed, since {lack}."
        )
        if relabels := has_goals and not has_memory:
            self.choices.append("It uses hindsight replay, since the env says whether any goal has been reached.")
        return Goal(by_success, is_known, relabels)

    def _as_it_began(self, stored: Tree) -> Experiment:
        policy = stored["policy"]
        replays, relabels = policy["collect"]["dataset_share"] > 0, bool(policy["other"]["her"]["her_strategy"])
        return self._bound(Design(policy["model"]), Goal(stored["env"]["success_reward"], replays, relabels))

    def _bound(self, design: Design, goal: Goal) -> Experiment:
        (main, create), keys = self._given, _cloners_keys()
        model = {key: value for key, value in design.values.items() if f"policy.model.{key}" in keys}
        cloner = self._cloning.experiment(Design(model), DISTANCE).policy
        cloner = replace(cloner, played=cloner.played or min(cloner.actions_played, _LONGEST_CHUNK))
        lengths, budget = episode_lengths(self._demos), main.get("max_env_step")
        chosen = improving_config(self._known.spec, lengths, cloner, goal, budget)
        chosen = merged(chosen, {"policy": {"model": model | {"actions_played": cloner.played}}})
        with quietly():
            return bind_experiment((merged(chosen, main), merged(create, {"policy": {"type": IMPROVER}})))


def _cloners_keys() -> set[str]:
    """Those of the clone's networks."""
    return {
        f"policy.{key}" for found in settings_of(ClonerSettings).values() if (key := found.key).startswith("model.")
    }


def _for_trials(given: NamedPair) -> NamedPair:
    """The user's settings, less those of the RL that follows."""
    main: dict[str, Any] = {key: value for key, value in given[0].items() if key in ("env", "exp_name", "seed")}
    pair = NamedPair(main | {"policy": {}}, merged(given[1], {"policy": {"type": CLONER}}), "")
    policy = given[0]["policy"]
    pair[0]["policy"] = {key: policy[key] for key in ("cuda", "executor", "columns", "trust_pickle") if key in policy}
    pair[0]["policy"]["collect"] = {"data_path": policy["collect"]["data_path"]}
    for key in _cloners_keys() & dotted(given[0]).keys():
        set_setting(pair, key, dotted(given[0])[key])
    return pair
