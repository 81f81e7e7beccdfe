"""Reads the env and the demonstrations once, tries a clone, and builds the run that suits them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import gymnasium as gym

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.inputs import Inputs, read_inputs
from ding.builder.job import Job, build_job
from ding.builder.learners import tuned_for
from ding.builder.resuming import stored_config
from ding.config.files import NamedPair, Tree, changed_keys, merged, set_setting
from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.data.demos.base import episode_lengths
from ding.data.demos.loading import DemoInput
from ding.imitation.recipe import GOOD_CLONE, RECIPES, Recipe, imitation_config, policy_type
from ding.imitation.verdict import Verdict
from ding.model.actions import action_head
from ding.pipeline.callback import Callback
from ding.pipeline.ranking import DISTANCE
from ding.pipeline.trainer import Trainer
from ding.reward_model.imitation.base import ImitationConfig
from ding.utils.log import logger, quietly
from ding.utils.process_lock import ProcessLock
from ding.utils.seeding import keeping_global_states


class Imitation:
    """One call of `imitate`. `settings` are dotted keys that override its choices."""

    def __init__(
        self, env: str | Callable[[], gym.Env], demos: DemoInput, state_only: bool, settings: Mapping[str, Any]
    ) -> None:
        if not (isinstance(env, str) or callable(env)):
            raise InputError(f"env must be a Gymnasium id or a function that makes an env, not {env!r:.80}.")
        kind, key = ("gymnasium", "env_id") if isinstance(env, str) else ("function", "make")
        reward = dict(type="gail", expert_data_path=demos, state_only=state_only)
        self._given = NamedPair(dict(exp_name="runs/imitate", env={key: env}, reward_model=reward), {}, "")
        for name, value in {"env.type": kind, **settings}.items():
            set_setting(self._given, name, value)

        # A draft without the policy's settings is enough to read the env and the demonstrations.
        main, create = self._given
        with quietly():  # the run will say all this again
            draft = bind_experiment((main | {"policy": {}}, create | {"policy": {"type": "ppo"}}), demos_exist=False)
        reading = cast(ImitationConfig, draft.rewards[0].config)
        _require_simple_actions(spec := draft.env.probe())
        shown = reading.read_input(spec)
        self._inputs, self._lengths = Inputs(spec=spec, of_rewards={"reward_model": shown}), episode_lengths(shown)
        self._budget = draft.run.max_env_step if "max_env_step" in main else None
        self._first: Recipe = "search" if reading.state_only else "refine"
        self.experiment = self._bound(self._first, DISTANCE)

    def build(self, seed: int | None, resources: ExitStack) -> Job:
        """A clone that is good enough is the run's first policy, so it is made only once."""
        if self.experiment.resumes:
            return self._job(self._as_it_began(), seed, resources)
        with ExitStack() as trial:
            if self._first == "refine":
                logger.info("Cloning the demonstrations, to see how near that comes.")
            job = self._job(self.experiment, seed, trial)
            with tuned_for(job.policy), keeping_global_states():
                measures = job.feed.judge.evaluate().measures if job.feed.judge.evaluate else {}
            recipe = self._recipe_after(measures)
            # With few demonstrations of varied goals, success tells far more than the distance does.
            by_success = "success_rate" in measures and "stop_value" not in self._given[0]["env"]
            with quietly():
                experiment = self._bound(recipe, "success_rate" if by_success else DISTANCE)
            if recipe == self._first:
                resources.enter_context(trial.pop_all())
                return replace(job, experiment=experiment)
        return self._job(experiment, seed, resources)

    def chosen_pair(self) -> tuple[Tree, Tree]:
        """The config that seed 0 would run, for all the seeds of a grid to share."""
        with ProcessLock().held(), ExitStack() as resources:
            return self.build(0, resources).pair

    def _recipe_after(self, measures: Mapping[str, float]) -> Recipe:
        if self._first == "search" or DISTANCE not in measures:
            return self._first
        is_good = measures[DISTANCE] <= GOOD_CLONE or measures.get("success_rate", 0) >= 0.5
        plan = "refine it" if is_good else "start from nothing"
        logger.info("The clone's expert_distance is %.2f, so the run will %s.", measures[DISTANCE], plan)
        return "refine" if is_good else "search"

    def _as_it_began(self) -> Experiment:
        """With the recipe that is nearest to the stored run's config."""
        stored, _ = stored_config(self.experiment.run.exp_name) or self.experiment.as_pair()
        with quietly():
            options = [self._bound(recipe, stored["env"]["eval_metric"]) for recipe in RECIPES]
        return min(options, key=lambda option: len(changed_keys(stored, option.as_pair()[0])))

    def _bound(self, recipe: Recipe, metric: str) -> Experiment:
        (main, create), spec = self._given, self._inputs.spec
        chosen = imitation_config(recipe, spec, self._lengths, self._budget, main["env"].get("eval_metric", metric))
        return bind_experiment((merged(chosen, main), merged({"policy": {"type": policy_type(spec)}}, create)))

    def _job(self, experiment: Experiment, seed: int | None, resources: ExitStack) -> Job:
        return build_job(experiment, seed, resources, read_inputs(experiment, known=self._inputs))


class ImitationTrainer(Trainer):
    def __init__(self, imitation: Imitation, seed: int | None, callbacks: Iterable[Callback]) -> None:
        self._imitation = imitation
        super().__init__(imitation.experiment, seed, callbacks=[*callbacks, Verdict()])

    def _build(self, experiment: Experiment, seed: int | None, resources: ExitStack) -> Job:
        return self._imitation.build(seed, resources)


def _require_simple_actions(spec: EnvSpec) -> None:
    if (actions := action_head(spec.action_space)).kind not in ("discrete", "continuous"):
        raise InputError(
            f"The env {spec.name} acts in {spec.action_space}, and imitate needs a Discrete or a Box. For others, "
            "write a config with the policy 'ppo' and the reward model 'gail', or with the policy 'bc'."
        )
    if not actions.bounded:
        raise InputError(
            f"The env {spec.name} acts in {spec.action_space}, and imitate needs finite bounds. Give it a function "
            "that makes the env with a bounded action_space, wide enough for the demonstrations."
        )
