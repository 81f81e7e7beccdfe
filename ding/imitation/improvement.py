"""The run of `imitate(improve=True)`: RL from the cloner, on the env's success flag or else on its reward."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ding.builder.envs import random_steps_of
from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.job import Job, build_job
from ding.builder.outcomes import at_goal, paid_for_success, with_outcomes
from ding.builder.resuming import stored_config
from ding.config.files import NamedPair, Tree, dotted, merged, set_setting
from ding.config.settings import settings_of
from ding.core.errors import InputError
from ding.core.types import Columns
from ding.data.demos.base import episode_lengths, marked
from ding.imitation.cloning import Cloning, for_cloner
from ding.imitation.design import Design, Score, from_evidence
from ding.imitation.evidence import Evidence
from ding.imitation.recipe import CLONER, IMPROVER, Goal, improving_config
from ding.pipeline.ranking import DISTANCE
from ding.policy.offline.sequence_bc import ClonerSettings
from ding.utils.log import quietly

_LONGEST_CHUNK = 8  # a longer one leaves too few choices to learn from
_OF_THE_CLONE = {f"policy.{s.key}" for s in settings_of(ClonerSettings).values() if s.key.startswith("model.")}


class Improvement:
    """`given` has the user's settings, and `known` the env's spec and the demonstrations."""

    def __init__(self, given: NamedPair, known: Inputs) -> None:
        assert known.dataset is not None
        self._given, self._known, self._demos = _for_improver(given), known, known.dataset
        self._cloning = Cloning(_for_trials(self._given), known)
        self.choices: list[str] = []
        self.experiment = self._bound(Design(), Goal(by_success=False, replays=False, relabels=False))
        if self.experiment.policy.clone_updates == 0:
            raise InputError("improve starts from a clone, so policy.warm_start.updates cannot be 0.")

    def build(self, seed: int | None, resources: ExitStack) -> Job:
        if self.experiment.resumes and (stored := stored_config(self.experiment.run.exp_name)):
            experiment = self._as_it_began(*stored)
        else:
            # A memory rules out replaying the demonstrations, so it is used only where they call for one.
            design = from_evidence(Evidence(self._demos, self._known.spec))
            design, score = self._cloning.tried(design, seed, DISTANCE, tries_memory=False)
            self.choices += self._cloning.choices(cloner := self._cloning.experiment(design, DISTANCE), design)
            experiment = self._bound(design, self._goal(score, has_memory=bool(cloner.policy.cells)))
        return build_job(experiment, seed, resources, read_inputs(experiment, known=self._known))

    def _goal(self, trial: Score, has_memory: bool) -> Goal:
        env, spec = self.experiment.env, self._known.spec
        random_steps = random_steps_of(self.experiment, spec, 0)
        by_success = self._trains_on_flag(trial, random_steps)
        relabels = not has_memory and at_goal(self._demos, env, spec) is not None
        lack = "the policy has a memory" if has_memory else self._lack(by_success, relabels, "obs_mask" in random_steps)
        self.choices.append(
            f"The demonstrations are cloned, but not replayed, since {lack}."
            if lack
            else "The demonstrations are cloned, and then replayed beside the policy's own steps."
        )
        self.choices += ["It uses hindsight replay, since the env says whether any goal has been reached."] * relabels
        outcomes = with_outcomes(self._demos, env, spec).success if by_success and not lack else None
        return Goal(by_success, not lack, relabels, outcomes is not None and not outcomes.all())

    def _trains_on_flag(self, trial: Score, random_steps: Columns) -> bool:
        """An env may give its flag only when that is true, so to have seen none does not show that it has none."""
        demos, key = self._demos, "env.success_reward"
        if key in (given := dotted(self._given[0])):
            answer, why = bool(given[key]), "it was set so"
        elif trial.success is not None:
            answer, why = True, "the env reports one"
        elif trial.is_paid or random_steps["env_reward"].any() or (demos.reward is not None and demos.reward.any()):
            answer, why = False, f"the env has reported no success. If it can, set {key}=True"
        elif demos.is_success is not None:
            answer, why = True, "the demonstrations have one, and nothing has been paid a reward"
        else:
            raise InputError(
                f"improve needs a success flag or a reward, but so far the env {self._known.spec.name} has given "
                f"neither. If it reports is_success when a task is done, set {key}=True. If it pays then, set it False."
            )
        self.choices.append(f"It trains on the {'success flag' if answer else 'reward'}, since {why}.")
        return answer

    def _lack(self, by_success: bool, relabels: bool, has_masks: bool) -> str:
        """Why the demonstrations cannot say what their steps were worth, if they cannot."""
        demos, spec = self._demos, self._known.spec
        env = replace(self.experiment.env, success_reward="goal" if relabels else True)
        if demos.full_lengths is not None:
            return "they are only some of the steps"
        if has_masks and demos.next_action_mask is None:
            return "they hold no masks of legal actions"
        if by_success and with_outcomes(demos, env, spec).is_success is None:
            remedy = "A column is_success would, or env.expert_success_rate=1 if all did"
            return f"they do not say which episodes succeeded. {remedy}"
        paid = paid_for_success(demos, env, spec, "") if by_success else demos
        if paid.reward is None:
            return "they hold no rewards"
        if not paid.reward[paid.terminated | ~marked(paid, "unknown_next_obs")].any():
            return "they hold no paid step of which it is known what followed"
        return ""

    def _as_it_began(self, main: Tree, create: Tree) -> Experiment:
        if create["policy"]["type"] != IMPROVER:
            raise InputError(
                f"{self.experiment.run.exp_name} was started without improve, so it cannot resume with it."
            )
        policy = main["policy"]
        replays, relabels = policy["collect"]["dataset_share"] > 0, bool(policy["other"]["her"]["her_strategy"])
        goal = Goal(bool(main["env"]["success_reward"]), replays, relabels, policy["learn"]["selectivity"] > 0)
        return self._bound(Design(policy["model"]), goal)

    def _bound(self, design: Design, goal: Goal) -> Experiment:
        main, create = self._given
        model = {key: value for key, value in design.values.items() if f"policy.model.{key}" in _OF_THE_CLONE}
        cloner = self._cloning.experiment(Design(model), DISTANCE).policy
        cloner = replace(cloner, played=cloner.played or min(cloner.actions_played, _LONGEST_CHUNK))
        chosen = improving_config(
            self._known.spec, episode_lengths(self._demos), cloner, goal, main.get("max_env_step")
        )
        chosen = merged(chosen, {"policy": {"model": model | {"actions_played": cloner.played}}})
        if goal.by_success and goal.relabels:  # which is what True asks for here
            main = merged(main, {"env": {"success_reward": "goal"}})
        if main["env"].get("eval_metric", "success_rate") != "success_rate":
            chosen["env"].pop("stop_value", None)
        with quietly():
            return bind_experiment((merged(chosen, main), merged(create, {"policy": {"type": IMPROVER}})))


def _for_improver(given: NamedPair) -> NamedPair:
    """The user's settings, with the demonstrations as the policy's."""
    if (named := given[1].get("policy", {}).get("type", IMPROVER)) != IMPROVER:
        raise InputError(f"improve trains {IMPROVER!r}, but policy.type is set to {named!r}.")
    main, create = for_cloner(given)
    for key in main.get("reward_model", {}).keys() - {"type"}:
        raise InputError(f"improve learns no reward, so reward_model.{key} cannot be set.")
    return NamedPair(main | {key: value for key, value in given[0].items() if key == "max_env_step"}, create, "")


def _for_trials(given: NamedPair) -> NamedPair:
    """The user's settings, less those of the RL that follows."""
    main: dict[str, Any] = {key: value for key, value in given[0].items() if key in ("env", "exp_name", "seed")}
    policy = given[0]["policy"]
    main["policy"] = {key: policy[key] for key in ("cuda", "executor", "columns", "trust_pickle") if key in policy}
    main["policy"]["collect"] = {"data_path": policy["collect"]["data_path"]}
    pair = NamedPair(main, merged(given[1], {"policy": {"type": CLONER}}), "")
    for key in _OF_THE_CLONE & dotted(given[0]).keys():
        set_setting(pair, key, dotted(given[0])[key])
    return pair
