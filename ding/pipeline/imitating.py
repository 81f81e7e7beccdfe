"""Chooses the config pair that `imitate` runs."""

import gc
from collections.abc import Callable, Mapping
from tempfile import TemporaryDirectory
from typing import Any, cast

import gymnasium as gym

from ding.builder.experiment import bind_experiment
from ding.builder.recipe import GOOD_CLONE, Recipe, imitation_config, policy_type
from ding.config.files import NamedPair, Tree, merged, set_key
from ding.core.errors import InputError
from ding.data.demos.base import episode_lengths
from ding.data.demos.loading import DemoInput
from ding.model.actions import action_head
from ding.pipeline.callback import Metrics
from ding.pipeline.ranking import DISTANCE
from ding.pipeline.trainer import Trainer
from ding.reward_model.imitation.base import ImitationConfig
from ding.utils.log import logger, quietly


def imitation_pair(
    env: str | Callable[[], gym.Env], demos: DemoInput, state_only: bool, settings: Mapping[str, Any]
) -> NamedPair:
    """`settings` are dotted keys that override the choices."""
    if not (isinstance(env, str) or callable(env)):
        raise InputError(f"env must be a Gymnasium id or a function that makes an env, not {env!r:.80}.")
    kind, key = ("gymnasium", "env_id") if isinstance(env, str) else ("function", "make")
    reward = dict(expert_data_path=demos, state_only=state_only)
    given: Tree = dict(exp_name="runs/imitate", env={key: env}, reward_model=reward)
    for name, value in settings.items():
        set_key(given, name, value)

    create = dict(env=dict(type=kind), policy=dict(type="ppo"))
    with quietly():  # the run will say all this again
        # A draft without the policy's settings is enough to read the env and the demonstrations.
        inputs = {name: section for name, section in given.items() if name != "policy"}
        draft = bind_experiment((merged({"reward_model": {"type": "gail"}}, inputs), create), demos_exist=False)
        spec, reading = draft.env.probe(), cast(ImitationConfig, draft.rewards[0].config)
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
        lengths = episode_lengths(reading.read_input(spec))

    budget = draft.run.max_env_step if "max_env_step" in given else None

    def pair(recipe: Recipe, metric: str = DISTANCE) -> NamedPair:
        main = merged(imitation_config(recipe, spec, lengths, budget, given["env"].get("eval_metric", metric)), given)
        return NamedPair(main, create | {"policy": {"type": policy_type(spec)}}, "")

    recipe: Recipe = "search" if reading.state_only else "refine"
    if recipe == "refine":
        logger.info("Cloning the demonstrations, to see how near that comes.")
    start = _first_evaluation(pair(recipe))
    gc.collect()  # that trainer holds the demonstrations, and the run will read them again
    if recipe == "refine" and DISTANCE in start:
        recipe = "refine" if start[DISTANCE] <= GOOD_CLONE or start.get("success_rate", 0) >= 0.5 else "search"
        plan = "refine it" if recipe == "refine" else "start from nothing"
        logger.info("The clone's expert_distance is %.2f, so the run will %s.", start[DISTANCE], plan)
    # With few demonstrations of varied goals, success tells far more than the distance does.
    by_success = "success_rate" in start and "stop_value" not in given["env"]
    return pair(recipe, "success_rate" if by_success else DISTANCE)


def _first_evaluation(pair: NamedPair) -> Metrics:
    """In a folder that is thrown away. The seed is fixed, so that all seeds of a run share one config."""
    with quietly(), TemporaryDirectory() as folder:
        main = merged(pair[0], dict(exp_name=folder, loggers=[], max_train_iter=0, env=dict(video_episodes=0)))
        with Trainer((main, pair[1]), seed=0) as trainer:
            trainer.run()
    return trainer.result["best"] if trainer.result else {}
