"""The parts of a run that learns from the steps of its envs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ding.accel.runtime import Runtime
from ding.builder.data import Data
from ding.builder.envs import collecting, evaluating, film_again, play_episodes, random_steps_of
from ding.builder.experiment import Experiment
from ding.builder.first_weights import demos_to_clone, load_reference, set_first_weights
from ding.builder.job import Evaluator
from ding.builder.remote import remote_source
from ding.builder.rewards import build_mixer, load_reward_inputs, reward_mismatches
from ding.core.errors import InputError, Problems
from ding.core.fingerprints import Fingerprints, digest, fingerprint
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.core.types import Columns, RingPlan
from ding.data.demos.base import Demos, as_steps
from ding.data.demos.loading import missing_files
from ding.data.replay.hindsight import Goals, Hindsight
from ding.data.replay.ring import Replay, RingReplay, make_replay, step_bytes
from ding.envs.goals import goal_functions
from ding.policy.base import Policy
from ding.policy.cloning import ExpertActions
from ding.reward_model.base import Surroundings
from ding.reward_model.diagnostics import Diagnostics
from ding.reward_model.mixer import Mixer
from ding.utils.files import existing_file
from ding.utils.log import logger
from ding.utils.memory import require_room
from ding.utils.seeding import keeping_global_states
from ding.worker.distance import FEW_POINTS, POINTS, ExpertDistance
from ding.worker.evaluator import mean_return
from ding.worker.sources import EnvSource, Source


def fingerprint_of(source: Any, content: object) -> list[str]:
    demos = getattr(content, "demos", content)  # they may come with ranks
    arrays = as_steps(demos).values() if isinstance(demos, Demos) else ()
    return fingerprint(source, arrays) if isinstance(source, Path) else [digest(arrays)]


class EnvData(Data):
    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        super().__init__(experiment, problems)
        config, envs = experiment.policy, experiment.env.collector_env_num
        with problems.caught():
            self.spec = self._probe()
        problems.raise_any()
        for problem in (
            *config.mismatches(self.spec),
            *config.overflows(envs),
            *reward_mismatches(experiment, self.spec),
        ):
            problems.add(problem)
        self._distance: ExpertDistance | None = None
        self._round_length = config.round_length(envs)
        self._reward_inputs = load_reward_inputs(experiment, self.spec, problems)

    def _probe(self) -> EnvSpec:
        return self.experiment.env.probe()

    def _play_at_random(self, policy: Policy) -> Columns:
        return random_steps_of(self.experiment, policy)

    @cached_property
    def _hindsight(self) -> Hindsight | None:
        if (plan := getattr(self.experiment.policy, "hindsight", None)) is None:
            return None
        with keeping_global_states(), self.experiment.env.make("train") as env:
            functions = goal_functions(env, self.spec.name)
        return Hindsight(plan, Goals(self.spec.name, Packer(self.spec.observation_space), *functions))

    def fingerprints(self) -> Fingerprints:
        found = {
            f"{key}.{name}": fingerprint_of(path, self._reward_inputs.get(key))
            for key, _, reward in self.experiment.rewards
            for name, path in reward.input_files.items()
        }
        config = self.experiment.policy
        if self._clones and config.clone_path:
            found["policy.warm_start.data_path"] = fingerprint_of(config.clone_path, self._demos_to_clone)
        reference = config.reference_checkpoint
        return found | ({"the reference policy": fingerprint(existing_file(reference))} if reference else {})

    def make_policy(self, runtime: Runtime) -> Policy:
        return self.experiment.policy_class(self.experiment.policy, self.spec, runtime, self.experiment.model)

    def make_mixer(self, policy: Policy) -> Mixer:
        self._random_steps = self._play_at_random(policy) if self.experiment.rewards else {}
        return build_mixer(self.experiment, policy, self._reward_inputs, self._random_steps)

    def demonstrations(self) -> Demos | None:
        """Those that the policy is to resemble."""
        found = [source for source in self._reward_inputs.values() if isinstance(source, Demos)]
        return found[0] if found else self._demos_to_clone if self._clones else None

    @property
    def _clones(self) -> bool:
        """A run that has had its warm start can be resumed without that file."""
        config = self.experiment.policy
        return config.has_cloning_term or (config.clone_updates > 0 and not missing_files(config.clone_path))

    @cached_property
    def _demos_to_clone(self) -> Demos:
        """Only training needs them: the policy can be evaluated without the file."""
        config = self.experiment.policy
        with_actions = [
            source
            for key, _, reward in self.experiment.rewards
            if isinstance(source := self._reward_inputs.get(key), Demos) and not getattr(reward, "state_only", False)
        ]
        if config.clone_path is None and with_actions:
            return with_actions[0]
        return demos_to_clone(config.clone_path, "policy.warm_start.data_path", self.spec, config)

    def _expert_distance(self, policy: Policy) -> ExpertDistance | None:
        env = self.experiment.env
        if (demos := self.demonstrations()) is None and env.eval_metric == "expert_distance":
            raise InputError(
                "env.eval_metric is 'expert_distance', but this run has no demonstrations to measure from."
            )
        if demos is None:
            return None
        with keeping_global_states():
            self._random_steps = self._random_steps or self._play_at_random(policy)
        by_return = self._random_steps["env_reward"].any() if env.eval_metric is None else env.eval_metric == "return"
        points = FEW_POINTS if by_return else POINTS
        return ExpertDistance(demos, self._random_steps, self.spec, env.n_evaluator_episode, points)

    def levels(self) -> dict[str, float | None]:
        returns = () if (demos := self.demonstrations()) is None else demos.episode_returns
        successes = None if demos is None else demos.success
        return {
            "random_return": mean_return(self._random_steps) if self._random_steps else None,
            "expert_return": float(np.mean(returns)) if len(returns) else None,
            "random_distance": self._distance.of_random_play if self._distance else None,
            "expert_success_rate": None if successes is None else float(np.mean(successes)),
            "expert_episodes": None if successes is None else len(successes),
        }

    def make_replay(self, policy: Policy, mixer: Mixer) -> Replay:
        experiment, runtime, has_images = self.experiment, policy.runtime, bool(policy.encoder.images)
        plan = policy.replay_plan(self._round_length, experiment.on_policy or experiment.policy.on_policy)
        if isinstance(plan, RingPlan):
            if experiment.on_policy:
                logger.warning(
                    "%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type
                )
            size = plan.capacity * step_bytes(self.spec, frames_shared=has_images)
            require_room(size, f"policy.other.replay_buffer.replay_buffer_size is {plan.capacity:,}, which")
        replay = make_replay(plan, runtime.rng("replay"), runtime.tensor, pixels=has_images)
        if isinstance(replay, RingReplay):
            replay.hindsight = self._hindsight
        return mixer.wrap(replay)

    def set_first_weights(self, policy: Policy, mixer: Mixer, resuming: bool) -> None:
        load_reference(policy)
        if policy.config.has_cloning_term:
            demos = self._demos_to_clone
            policy.expert = ExpertActions(demos.obs, demos.action, policy.runtime)
        if not resuming:
            set_first_weights(self.experiment, policy, self._demos_to_clone if policy.config.clone_updates else None)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        if self.experiment.create.collector == "ray":
            with remote_source(self.experiment, policy, self._round_length) as (source, self._seeds):
                yield source
        else:
            with collecting(self.experiment, policy, training=True) as collector:
                self._seeds = collector.envs.seeds
                yield EnvSource(collector, self._round_length, policy.runtime.clock)

    @contextmanager
    def evaluation(self, policy: Policy, mixer: Mixer) -> Iterator[tuple[Evaluator | None, Diagnostics | None]]:
        diagnostics = Diagnostics(mixer) if mixer.learned else None
        if self.experiment.env.evaluates:
            self._distance = self._expert_distance(policy)
            with evaluating(self.experiment, policy, distance=self._distance) as evaluate:
                yield evaluate, diagnostics
        else:
            yield None, diagnostics

    def evaluate_once(self, policy: Policy, mixer: Mixer, video_folder: Path | None) -> list[float]:
        env = replace(self.experiment.env, replay_path=video_folder or self.experiment.env.replay_path)
        with evaluating(replace(self.experiment, env=env), policy, film=env.replay_path is not None) as evaluate:
            return evaluate(final=True).returns

    def open_rewards(self, mixer: Mixer, folder: Path, resources: ExitStack) -> None:
        spare_env = cache(lambda index: resources.enter_context(self.experiment.env.make("train", index)))

        def film(env: int, episode: int, before: np.ndarray, during: np.ndarray) -> Any:
            return film_again(spare_env(env), self._seeds(env, episode), before, during)

        mixer.open(Surroundings(folder, resources, film, partial(play_episodes, self.experiment, self.spec)))

    def filming(self, policy: Policy) -> Callable[[Path], None] | None:
        def film(folder: Path) -> None:
            env = replace(self.experiment.env, replay_path=folder, n_evaluator_episode=episodes)
            with evaluating(replace(self.experiment, env=env), policy, film=True) as evaluate:
                evaluate()

        return film if (episodes := self.experiment.env.video_episodes) else None
