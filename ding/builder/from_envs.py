"""The parts of a run that learns from the steps of its envs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ding.accel.runtime import Runtime
from ding.builder.data import Data
from ding.builder.envs import collecting, evaluating, random_steps_of
from ding.builder.experiment import Experiment
from ding.builder.first_weights import load_reference, set_first_weights
from ding.builder.job import Evaluator
from ding.builder.remote import remote_source
from ding.builder.rewards import build_mixer, load_reward_inputs, reward_mismatches
from ding.core.errors import Problems
from ding.core.fingerprints import Fingerprints, fingerprint
from ding.core.types import RingPlan
from ding.data.demos.base import Demos, as_steps
from ding.data.replay.ring import Replay, make_replay, step_bytes
from ding.policy.base import Policy
from ding.reward_model.diagnostics import Diagnostics
from ding.reward_model.mixer import Mixer
from ding.utils.files import existing_file
from ding.utils.log import logger
from ding.utils.memory import require_room
from ding.worker.sources import EnvSource, Source


def fingerprint_of(path: Path, content: object) -> list[str]:
    return fingerprint(path, as_steps(content).values() if isinstance(content, Demos) else ())


class EnvData(Data):
    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        super().__init__(experiment, problems)
        config, envs = experiment.policy, experiment.env.collector_env_num
        with problems.caught():
            self.spec = experiment.env.probe()
        problems.raise_any()
        for problem in (
            *config.mismatches(self.spec),
            *config.overflows(envs),
            *reward_mismatches(experiment, self.spec),
        ):
            problems.add(problem)
        self._round_length = config.round_length(envs)
        self._reward_inputs = load_reward_inputs(experiment, self.spec, problems)

    def fingerprints(self) -> Fingerprints:
        found = {
            f"{key}.{name}": fingerprint_of(path, self._reward_inputs.get(key))
            for key, _, reward in self.experiment.rewards
            for name, path in reward.input_files.items()
        }
        reference = self.experiment.policy.reference_checkpoint
        return found | ({"the reference policy": fingerprint(existing_file(reference))} if reference else {})

    def make_policy(self, runtime: Runtime) -> Policy:
        return self.experiment.policy_class(self.experiment.policy, self.spec, runtime, self.experiment.model)

    def make_mixer(self, policy: Policy) -> Mixer:
        random_steps = random_steps_of(self.experiment, policy) if self.experiment.rewards else {}
        return build_mixer(self.experiment, policy, self._reward_inputs, random_steps)

    def make_replay(self, policy: Policy) -> Replay:
        experiment, runtime, has_images = self.experiment, policy.runtime, bool(policy.encoder.images)
        plan = policy.replay_plan(self._round_length, experiment.on_policy or experiment.policy.on_policy)
        if isinstance(plan, RingPlan):
            if experiment.on_policy:
                logger.warning(
                    "%r cannot learn from one rollout, so it keeps its replay.", experiment.create.policy_type
                )
            size = plan.capacity * step_bytes(self.spec, frames_shared=has_images)
            require_room(size, f"policy.other.replay_buffer.replay_buffer_size is {plan.capacity:,}, which")
        return make_replay(plan, runtime.rng("replay"), runtime.tensor, pixels=has_images)

    def set_first_weights(self, policy: Policy, mixer: Mixer, resuming: bool) -> None:
        load_reference(policy)
        if not resuming:
            set_first_weights(self.experiment, policy, mixer)

    @contextmanager
    def source(self, policy: Policy) -> Iterator[Source]:
        if self.experiment.create.collector == "ray":
            with remote_source(self.experiment, policy, self._round_length) as source:
                yield source
        else:
            with collecting(self.experiment, policy, training=True) as collector:
                yield EnvSource(collector, self._round_length, policy.runtime.clock)

    @contextmanager
    def evaluation(self, policy: Policy, mixer: Mixer) -> Iterator[tuple[Evaluator | None, Diagnostics | None]]:
        diagnostics = Diagnostics(mixer) if mixer.learned else None
        if self.experiment.env.evaluates:
            with evaluating(self.experiment, policy) as evaluate:
                yield evaluate, diagnostics
        else:
            yield None, diagnostics

    def evaluate_once(self, policy: Policy, mixer: Mixer, video_folder: Path | None) -> list[float]:
        env = replace(self.experiment.env, replay_path=video_folder or self.experiment.env.replay_path)
        with evaluating(replace(self.experiment, env=env), policy, film=env.replay_path is not None) as evaluate:
            return evaluate()
