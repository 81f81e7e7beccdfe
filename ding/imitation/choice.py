"""Reads the env and the demonstrations once, tries clones, and builds the run that suits them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import gymnasium as gym

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.job import Job, build_job
from ding.builder.resuming import stored_config
from ding.config.files import NamedPair, Tree, changed_keys, dotted, merged, set_key, set_setting
from ding.core.errors import InputError
from ding.core.observations import has_images
from ding.data.demos.base import Demos, episode_lengths
from ding.data.demos.loading import DemoInput
from ding.envs.petting_zoo import is_team_id
from ding.imitation.cloning import Cloning, for_cloner
from ding.imitation.design import CUE, MOSTLY, Design, Score, from_evidence, keeps_to_a_plan, needs_history
from ding.imitation.evidence import Evidence
from ding.imitation.held_out import HeldOut, measure_held_out
from ding.imitation.improvement import Improvement
from ding.imitation.recipe import CLONER, GOOD_CLONE, IMPROVER, MATCHED, RECIPES, Recipe, imitation_config, policy_type
from ding.imitation.trials import score_of
from ding.imitation.verdict import Verdict
from ding.pipeline.callback import Callback
from ding.pipeline.ranking import DISTANCE, Ranking
from ding.pipeline.trainer import Trainer
from ding.reward_model.imitation.base import ImitationConfig
from ding.utils.log import logger, quietly
from ding.utils.process_lock import ProcessLock
from ding.utils.run_folder import RunFolder
from ding.utils.seeding import keeping_global_states

_FEW_EPISODES = 5  # from fewer, no clone is expected to do, and adversarial training has the best chance
_EXPLAINED = 0.05  # a clone's error, as a share of that of repeating the last action
_NO_BETTER = 0.9  # an error, as a share of the mean action's
_NEAR = 2 * MATCHED  # an expert_distance
_KEPT = {"policy.learn.discount_factor", "reward_model.expert_share", "reward_model.scale_absorbing_reward"}
_PLANS = {
    "keep": "refine it only briefly, to learn a reward",
    "refine": "refine it by adversarial training",
    "search": "start from nothing, by adversarial training",
}


class Imitation(Callback):
    """One call of `imitate`. `settings` are dotted keys that override its choices, which it logs as its run starts."""

    def __init__(
        self,
        env: str | Callable[[], gym.Env] | None,
        demos: DemoInput,
        state_only: bool,
        settings: Mapping[str, Any],
        improve: bool = False,
    ) -> None:
        self._given = _given_pair(env, demos, state_only, settings)
        if improve and env is None:
            raise InputError("improve needs an env, in which to practise.")
        if improve and state_only:
            raise InputError("improve starts from a clone of the actions, so it cannot go with state_only.")
        self._has_env, self._choices = env is not None, list[str]()
        self._held_out: HeldOut | None = None
        main, create = self._given
        with quietly():  # the run will say all this again
            # A draft without the policy's settings is enough to read the env and the demonstrations.
            pair: tuple[Tree, Tree] = main | {"policy": {}}, create | {"policy": {"type": "ppo"}}
            draft = bind_experiment(pair if self._has_env else for_cloner(self._given), demos_exist=False)
        if self._has_env:
            reading = cast(ImitationConfig, draft.rewards[0].config)
            known = Inputs(spec=(spec := draft.env.probe()), dataset=reading.read_input(spec))
            state_only = reading.state_only
        else:
            known = read_inputs(draft, training=False)
        assert known.dataset is not None
        self._improvement = Improvement(self._given, known) if improve else None
        if self._improvement:
            self.experiment, self._choices = self._improvement.experiment, self._improvement.choices
            return
        self._spec, self._demos, self._cloning = known.spec, known.dataset, Cloning(for_cloner(self._given), known)
        self._budget = draft.run.max_env_step if "max_env_step" in self._given[0] else None
        self._first: Recipe = "search" if state_only else "refine"
        self._only_clones, self._never_clones = self._ruled_out(state_only)
        self.experiment = self._cloner(Design(), None) if self._only_clones else self._adversary(self._first, DISTANCE)

    def build(self, seed: int | None, resources: ExitStack) -> Job:
        if self._improvement:
            return self._improvement.build(seed, resources)
        if self.experiment.resumes:
            return self._job(self._as_it_began(), seed, resources)
        if self._only_clones:
            design, score = from_evidence(Evidence(self._demos, self._spec)), None
            if self.experiment.env.evaluates:
                design, score = self._cloning.tried(design, seed, DISTANCE)
            else:
                design = self._cloning.checked(design, seed)
            return self._cloner_job(design, score, self._only_clones, seed, resources)
        with ExitStack() as trial:  # a one-step clone that is good enough is the run's first policy
            if self._first == "refine":
                logger.info("Cloning the demonstrations, to see how near that comes.")
            job = self._job(self.experiment, seed, trial)
            clone = score_of(job)
            if clone and clone.success is None and self._must_practise(seed):
                trial.close()
                return self._job(self._adversary("practise", DISTANCE), seed, resources)
            if clone and not self._never_clones and (better := self._better_cloner(job.policy, clone, seed)):
                trial.close()
                return self._cloner_job(*better, seed, resources)
            recipe = self._recipe_after(clone)
            with quietly():
                experiment = self._adversary(recipe, self._metric(clone))
            if recipe != "search" or self._first == "search":
                resources.enter_context(trial.pop_all())
                return replace(job, experiment=experiment)
        return self._job(experiment, seed, resources)

    def with_held_out(self, job: Job, seed: int | None) -> Job:
        """Without an env, the run reports the errors on held-out episodes."""
        if self._has_env:
            return job
        logger.info("Training on a part of the demonstrations, to measure errors on the rest.")
        self._held_out = found = measure_held_out(job.experiment, seed, self._cloning.inputs(job.experiment))
        judge = replace(job.feed.judge, held_out_errors=(lambda: found.errors) if found else None)
        return replace(job, feed=replace(job.feed, judge=judge))

    def chosen_pair(self) -> tuple[Tree, Tree]:
        """The config that seed 0 would run, for all the seeds of a grid to share."""
        with ProcessLock().held(), ExitStack() as resources:
            return self.build(0, resources).pair

    def on_start(self, trainer: Any) -> None:
        for line in self._choices:
            logger.info("%s", line)
        if self._held_out and not trainer.rank:
            folder = RunFolder(trainer.folder)
            folder.write(folder.held_out_plot, self._held_out.plot())
            for line in (*self._held_out.in_words(), f"{folder.held_out_plot} shows the predicted actions."):
                logger.info("%s", line)

    # The choice between cloning and adversarial training.

    def _ruled_out(self, state_only: bool) -> tuple[str, bool]:
        """Why it must clone, if it must, and whether it must not. A setting that only one way has chooses that way."""
        if state_only:
            return "", True
        if not self._has_env:
            return "there is no env", False
        if policy_type(self._spec) == "ppo" and "policy" not in self._given[1]:
            return "its recipes need a Discrete or a bounded Box of actions", False
        is_named = self._given[1].get("policy", {}).get("type")
        can_clone = is_named in (None, CLONER) and _binds(lambda: self._cloner(Design(), None))
        if is_named == CLONER or (can_clone and not _binds(lambda: self._adversary("refine", DISTANCE))):
            return "the settings are the cloner's", False
        return "", not can_clone

    def _must_practise(self, seed: int | None) -> bool:
        """Whether this is a team whose episodes say nothing of the actions in others, so that no clone can do.

        Its distance would not show that: where several agents start anywhere, all episodes lie far apart.
        """
        demos, count = self._demos, int(self._demos.episode[-1]) + 1
        if not self._spec.agents or self._first == "search" or count < _FEW_EPISODES:
            return False
        if has_images(self._spec.observation_space) or not _binds(lambda: self._adversary("practise", DISTANCE)):
            return False
        if Evidence(demos, self._spec).by_observation < _NO_BETTER:
            return False
        held = range(0, count, _FEW_EPISODES)
        with ExitStack() as stack, quietly(), keeping_global_states():
            twin = self._job(self.experiment, seed, stack, demos.without(held)).policy
            error = Evidence(demos.without(set(range(count)) - {*held}), self._spec).by_clone(twin)
        if error >= _NO_BETTER:
            self._choices.append(
                f"On held-out episodes, a clone has an error of {error:.2g}, where the mean action's is 1. So the team "
                "will start from nothing, by adversarial training, and use its whole budget."
            )
        return error >= _NO_BETTER

    def _better_cloner(self, policy: Any, clone: Score, seed: int | None) -> tuple[Design, Score, str] | None:
        """The cloner's design, its trial's score and a reason, if that is the way to go on from a one-step clone."""
        if clone.is_enough or self._demos.episode[-1] + 1 < _FEW_EPISODES or self._demos.full_lengths is not None:
            return None
        evidence = Evidence(self._demos, self._spec)
        if not (has_cue := evidence.cue >= CUE) and evidence.by_clone(policy) < _EXPLAINED * evidence.by_repeating:
            return None  # the observation settles the action, so what the clone lacks is other states
        has_habits = keeps_to_a_plan(evidence) or needs_history(evidence)
        falls_short = clone.distance > _NEAR if clone.success is None else clone.success < MOSTLY
        is_learnable = clone.success is not None or evidence.by_observation < 1
        if not (has_cue or has_habits or (falls_short and is_learnable)):
            return None
        logger.info("A one-step clone had %s. Trying a history and chunks of actions.", clone)
        design, score = self._cloning.tried(from_evidence(evidence), seed, self._metric(clone))
        is_better, is_worse = score.is_enough or score.beats(clone), clone.beats(score)
        if is_worse or (not is_better and (clone.success or 0) >= MOSTLY):
            return None
        # A short trial undersells the cloner, and adversarial training seldom mends the last failures of a good clone.
        enough = min(MOSTLY, max(clone.success or 0, 0.5))
        if has_cue or (score.distance <= _NEAR if score.success is None else score.success >= enough):
            return design, score, f"a short trial of the cloner had {score}, and a one-step clone {clone}"
        is_on_its_way = score.distance <= GOOD_CLONE and (is_better or score.success is not None)
        if has_habits and (score.success or is_on_its_way):
            return design, score, "it reads one observation at a time, which does not explain these actions"
        return None

    def _recipe_after(self, clone: Score | None) -> Recipe:
        if self._first == "search" or clone is None:
            return self._first
        with quietly():
            env = self._adversary("refine", self._metric(clone)).env
        measures = {"train_iter": 1, DISTANCE: clone.distance, "success_rate": clone.success or 0}
        recipe: Recipe = "refine" if clone.distance <= GOOD_CLONE or (clone.success or 0) >= 0.5 else "search"
        if Ranking(env.eval_metric, env.stop_value).reaches_stop_value(measures):
            recipe = "keep"
        self._choices += [
            "The policy reads one observation and gives one action, since no more was found to do better.",
            f"The clone has {clone}, so the run will {_PLANS[recipe]}.",
        ]
        return recipe

    def _metric(self, score: Score | None) -> str:
        """With few demonstrations of varied goals, success tells far more than the distance does."""
        by_success = score and score.success is not None and "stop_value" not in self._given[0].get("env", {})
        return "success_rate" if by_success else DISTANCE

    # Configs and jobs.

    def _as_it_began(self) -> Experiment:
        """With the stored run's design, or with the recipe that is nearest to its config and its own networks."""
        stored, create = stored_config(self.experiment.run.exp_name) or self.experiment.as_pair()
        if create["policy"]["type"] == IMPROVER:
            raise InputError(f"{self.experiment.run.exp_name} was started with improve, so it must resume with it.")
        if create["policy"]["type"] == CLONER:
            return self._cloning.resumed(stored)
        with quietly():
            kind = self._given[1].get("policy", {}).get("type")
            recipes = [name for name in RECIPES if (kind or policy_type(self._spec, name)) == create["policy"]["type"]]
            recipes = [name for name in recipes or RECIPES if name != "practise" or self._spec.agents]
            options = [self._adversary(recipe, stored["env"]["eval_metric"], stored) for recipe in recipes]
        return min(options, key=lambda option: len(changed_keys(stored, option.as_pair()[0])))

    def _adversary(self, recipe: Recipe, metric: str, stored: Tree | None = None) -> Experiment:
        (main, create), spec, lengths = self._given, self._spec, episode_lengths(self._demos)
        chosen = imitation_config(recipe, spec, lengths, self._budget, main.get("env", {}).get("eval_metric", metric))
        if stored:
            chosen["policy"]["model"] = stored["policy"]["model"]
            for key in _KEPT & dotted(stored).keys():
                set_key(chosen, key, dotted(stored)[key])
        return bind_experiment((merged(chosen, main), merged({"policy": {"type": policy_type(spec, recipe)}}, create)))

    def _cloner(self, design: Design, score: Score | None) -> Experiment:
        return self._cloning.experiment(design, self._metric(score) if self._has_env else None)

    def _cloner_job(self, design: Design, score: Score | None, why: str, seed: int | None, resources: ExitStack) -> Job:
        experiment = self._cloner(design, score)
        self._choices += [*self._cloning.choices(experiment, design), f"There is no adversarial training, since {why}."]
        return self._job(experiment, seed, resources)

    def _job(self, experiment: Experiment, seed: int | None, resources: ExitStack, demos: Demos | None = None) -> Job:
        if experiment.create.policy_type == CLONER:
            return build_job(experiment, seed, resources, self._cloning.inputs(experiment))
        known = Inputs(spec=self._spec, of_rewards={"reward_model": demos or self._demos})
        return build_job(experiment, seed, resources, read_inputs(experiment, known=known))


class ImitationTrainer(Trainer):
    def __init__(self, imitation: Imitation, seed: int | None, callbacks: Iterable[Callback]) -> None:
        self._imitation = imitation
        super().__init__(imitation.experiment, seed, callbacks=[*callbacks, Verdict(), imitation])

    def _build(self, experiment: Experiment, seed: int | None, resources: ExitStack) -> Job:
        return self._imitation.with_held_out(self._imitation.build(seed, resources), seed)


def _given_pair(env: Any, demos: DemoInput, state_only: bool, settings: Mapping[str, Any]) -> NamedPair:
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError(f"env must be a Gymnasium id, a function that makes an env, or None, not {env!r:.80}.")
    if env is None and state_only:
        raise InputError("state_only needs an env, in which to find out what actions do.")
    kind, key = ("gymnasium", "env_id") if isinstance(env, str) else ("function", "make")
    kind = "pettingzoo" if isinstance(env, str) and is_team_id(env) else kind
    reward = dict(type="gail", expert_data_path=demos, state_only=state_only)
    pair = NamedPair(dict(exp_name="runs/imitate", env={} if env is None else {key: env}, reward_model=reward), {}, "")
    for name, value in {"env.type": "none" if env is None else kind, **settings}.items():
        set_setting(pair, name, value)
    return pair


def _binds(bind: Callable[[], Experiment]) -> bool:
    try:
        with quietly():
            bind()
    except InputError:
        return False
    return True
