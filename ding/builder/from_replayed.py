"""The parts of a run that replays recorded steps and their rewards: alone, or beside the agent's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from ding.builder.experiment import Experiment
from ding.builder.from_dataset import KEY, FileData
from ding.builder.run_config import UNLIMITED, RunConfig, within
from ding.core.errors import InputError, Problems
from ding.core.types import Columns, RingPlan
from ding.data.demos.base import known_transitions, require_rewards
from ding.data.demos.loading import name_of
from ding.data.replay.dataset import DatasetFirst, held_out_rows
from ding.data.replay.expert_mix import ExpertMix, one_env, recorded_replay
from ding.data.replay.ring import Replay, RingReplay
from ding.envs.absent import AbsentEnvConfig
from ding.policy.base import Policy
from ding.policy.datasets import DEFAULT_EPOCHS, OfflineSettings
from ding.policy.offline.held_out import held_out_errors
from ding.reward_model.mixer import Mixer
from ding.utils.log import logger
from ding.worker.sources import HeldBack, Source

_HELD_OUT_WITHOUT_ENV = 0.1
_MOST_VALUES = 2**22  # of observations, that are handled at a time


class ReplayedData(FileData):
    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        super().__init__(experiment, problems)
        config = experiment.policy
        self._steps: Columns = {}  # those that are trained on, [row, 1, ...]
        self._held_out: Columns = {}
        if isinstance(experiment.env, AbsentEnvConfig) and not config.is_offline:
            problems.add("env.type is missing, but this policy steps an env.")
        if config.priority and config.is_offline:
            problems.add("policy.priority cannot be set in an offline run, which draws from its dataset uniformly.")
        for key, kind, reward in experiment.rewards:
            if config.is_offline and (reward.needs.new_steps or reward.needs.action_probabilities):
                problems.add(f"{key}.type {kind!r} learns from the policy's own steps, and an offline run takes none.")
            if reward.needs.expert_share and not config.is_offline:
                problems.add(f"{key}.type {kind!r} mixes expert steps into each batch, as {KEY} does. Use one of them.")

    def run_config(self) -> RunConfig:
        config, run = self.experiment.policy, self.experiment.run
        if not config.is_offline or (config.epochs is None and run.max_train_iter < UNLIMITED):
            return run
        return within(
            run, (config.epochs or DEFAULT_EPOCHS) * max(len(self._steps["obs"]) // config.batch_size, 1), None
        )

    def make_replay(self, policy: Policy, mixer: Mixer) -> Replay:
        config, runtime = self.experiment.policy, policy.runtime
        self._read_steps(mixer)
        plan, rng = policy.replay_plan(self._round_length, on_policy=False), runtime.rng("dataset")
        assert isinstance(plan, RingPlan)
        dataset, is_alone = recorded_replay(self._steps, plan, rng, runtime.tensor), partial(self._is_alone, policy)
        if isinstance(config, OfflineSettings):  # an expert's action, which DQfD clones, suits only the real goal
            dataset.hindsight = self._hindsight
        if config.is_offline:
            return DatasetFirst(mixer.wrap(dataset), None, is_alone)
        own = super().make_replay(policy, mixer)
        assert isinstance(own, RingReplay)
        dataset.with_episode_ids = own.with_episode_ids
        return DatasetFirst(
            dataset, ExpertMix(own, dataset, share) if (share := config.dataset_share) else own, is_alone
        )

    def _is_alone(self, policy: Policy) -> bool:
        config = self.experiment.policy
        return config.is_offline or policy.runtime.clock.train_iter < config.pretraining

    def _read_steps(self, mixer: Mixer) -> None:
        config, demos = self.experiment.policy, self._dataset
        source, recorded = name_of(config.data_path), demos
        try:
            demos = known_transitions(demos, config.ignore_done)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        if len(mixer.learned) < len(mixer.terms):  # the env's reward is part of the policy's
            advice = (
                "If they have another name, give it in policy.columns. Or let a reward_model label the steps, such as "
                "type 'pwil' with a few demonstrations."
            )
            is_paid = require_rewards(demos, source, advice).any()
            if not is_paid and require_rewards(recorded, source, advice).any():
                raise InputError(
                    f"{source} pays only at the last steps of episodes, and says neither what followed those nor that "
                    "the episodes terminated. Add next_obs, or a column `terminated`."
                )
            if config.is_offline and not is_paid:
                logger.warning("Every reward in %s is 0.", source)
        steps = mixer.annotator()(one_env(demos))
        share = config.held_out_share if config.is_offline else 0
        if share is None:
            share = 0 if self.experiment.env.evaluates else _HELD_OUT_WITHOUT_ENV
        if (held := held_out_rows(demos.episode, share)).any():
            self._held_out = {name: column[held] for name, column in steps.items()}
            self._held_out |= {"episode": demos.episode[held, None], "expert": np.zeros((held.sum(), 1), bool)}
            steps = {name: column[~held] for name, column in steps.items()}
        self._steps = steps

    def _require_pay(self, policy: Policy, mixer: Mixer) -> None:
        reward = mixer.rewards(policy.runtime.batch(next(_parts(self._steps))))["reward"]
        if (share := (reward == 0).float().mean().item()) > 0.5:
            raise InputError(
                f"The reward model pays nothing for {share:.0%} of the steps in "
                f"{name_of(self.experiment.policy.data_path)}. It pays an episode for only as long as one of the "
                "expert's lasts, so cut any longer ones into such parts."
            )

    def set_first_weights(self, policy: Policy, mixer: Mixer, resuming: bool) -> None:
        """The normaliser sees the dataset once. So do the reward models of an offline run, which then label it."""
        needs = [reward.config.needs for reward in self.experiment.rewards]
        if not resuming and any(need.own_steps_only and not need.expert_share for need in needs):
            self._require_pay(policy, mixer)
        for part in () if resuming else _parts(self._steps):
            policy.observe(part)
            if self.experiment.policy.is_offline:
                mixer.show(part)
        super().set_first_weights(policy, mixer, resuming)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        if self.experiment.policy.is_offline:
            yield HeldBack(None, partial(self._is_alone, policy))
        else:
            with super().source(policy) as source:
                yield HeldBack(source, partial(self._is_alone, policy))

    def held_out_errors(self, policy: Policy, mixer: Mixer) -> Callable[[], dict[str, float]] | None:
        def measure() -> dict[str, float]:
            parts = [policy.runtime.batch(part) for part in _parts(self._held_out)]
            errors = [held_out_errors(policy, part | mixer.rewards(part)) for part in parts]
            return {name: torch.cat([part[name] for part in errors]).mean().item() for name in errors[0]}

        return measure if self._held_out else None


def _parts(steps: Columns) -> Iterator[Columns]:
    rows = min(max(_MOST_VALUES // steps["obs"][0].size, 1), 20_000)
    for start in range(0, len(steps["obs"]), rows):
        yield {name: column[start : start + rows] for name, column in steps.items()}
