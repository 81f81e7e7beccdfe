"""The parts of a run in which a language model learns from its own completions of prompts."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ding.accel.runtime import Runtime
from ding.builder.data import Data
from ding.builder.experiment import Experiment
from ding.builder.job import Diagnostics, Evaluator
from ding.builder.rewards import build_mixer
from ding.core.errors import InputError, Problems
from ding.core.fingerprints import Fingerprints, fingerprint
from ding.data.replay.ring import Replay
from ding.distributed import ranks
from ding.llm.collector import HeldOut, LatestGroups, PromptSource, encode
from ding.llm.model import LanguageModel
from ding.reward_model.mixer import Mixer
from ding.utils.checkpoint import read_checkpoint, restore
from ding.utils.files import user_path
from ding.worker.evaluator import Outcome
from ding.worker.sources import Source

BASE_MODEL = "the base model"


def load_language_weights(policy: Any, state: Mapping[str, Any], source: object) -> None:
    if (trained_on := state.get("inputs", {}).get(BASE_MODEL)) and trained_on != policy.language_model.base_digest:
        raise InputError(f"{source} was trained on another base model than {policy.language_model.name} is now.")
    restore(policy.parts(training=False), state, source)


class PromptData(Data):
    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        super().__init__(experiment, problems)
        self._rows, self._held_out_rows = experiment.env.read()
        self._model: LanguageModel | None = None
        if experiment.policy.resamples and ranks.place.size > 1:
            problems.add(
                "policy.collect.resample_tied_groups cannot go with policy.multi_gpu, whose ranks keep in step."
            )

    def fingerprints(self) -> Fingerprints:
        """Prompts that come from Python may be drawn anew each time, so only files count."""
        given = {f"env.{name}": getattr(self.experiment.env, name) for name in ("prompts", "eval_prompts")}
        paths = {key: user_path(value) for key, value in given.items() if isinstance(value, str | os.PathLike)}
        base = {BASE_MODEL: self._model.base_digest} if self._model else {}
        return base | {key: fingerprint(path) for key, path in paths.items() if path.is_file()}

    def make_policy(self, runtime: Runtime) -> Any:
        experiment, config = self.experiment, self.experiment.policy
        model = LanguageModel(config, runtime.device, experiment.model, experiment.tokenizer, experiment.env.chat)
        self._prompts, self._held_out = (
            encode(rows, model, experiment.env, config.max_completion_length)
            for rows in (self._rows, self._held_out_rows)
        )
        self._model = model
        model.keep_padding_apart([prompt.ids for prompt in self._prompts + self._held_out])
        return experiment.policy_class(config, model, runtime)

    def make_mixer(self, policy: Any) -> Mixer:
        self._mixer = mixer = build_mixer(self.experiment, policy, {}, {})
        for term in mixer.terms:
            verifier: Any = term.model
            verifier.check(self._rows + self._held_out_rows)
        return mixer

    def make_replay(self, policy: Any, mixer: Mixer) -> Replay:
        return LatestGroups(policy.runtime)

    def set_first_weights(self, policy: Any, mixer: Mixer, resuming: bool) -> None:
        if (path := self.experiment.run.start_from) is not None and not resuming:
            load_language_weights(policy, read_checkpoint(path), path)

    @contextmanager
    def source(self, policy: Any) -> Iterator[Source]:
        yield PromptSource(self._prompts, policy.language_model, policy.config, policy.runtime, self._mixer)

    @contextmanager
    def evaluation(self, policy: Any, mixer: Mixer) -> Iterator[tuple[Evaluator, Diagnostics]]:
        held_out = HeldOut(self._held_out, policy, mixer)
        yield lambda final=False: Outcome(held_out.evaluate()), held_out

    def evaluate_once(self, policy: Any, mixer: Mixer, video_folder: Path | None) -> list[float]:
        return HeldOut(self._held_out, policy, mixer).evaluate()

    def export(self, policy: Any, folder: Path) -> None:
        policy.export(folder / "model")
