"""The runs of `imitate` that clone with `sequence_bc`: their configs, their trials, and what they tell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment
from ding.builder.inputs import Inputs, read_inputs
from ding.config.files import NamedPair, Tree, dotted, merged
from ding.config.settings import unbind
from ding.data.demos.base import episode_lengths
from ding.imitation.design import Design, Score, after_trials, one_step
from ding.imitation.held_out import measure_held_out
from ding.imitation.recipe import CLONER, cloning_config
from ding.imitation.trials import score_of, shortened, trained
from ding.utils.log import logger, quietly

READING = ("columns", "trust_pickle", "episodes")
"""The keys that say how to read the file. `imitate` takes them under `reward_model`, whichever way it goes."""

_TRIAL_EPISODES, _WELL_BELOW = 50, 0.5
_MOST_REMEMBERED = 2**19  # values in an episode. With more, a memory is too slow to try without a sign that it helps.


def for_cloner(given: NamedPair) -> NamedPair:
    """The user's settings, with the demonstrations as the policy's. It takes no env steps, so it has no such budget."""
    main, create = given
    reward = dict(main["reward_model"])
    own = {"collect": {"data_path": reward.pop("expert_data_path")}}
    own |= {key: reward.pop(key) for key in READING if key in reward}
    others = {
        key: value for key, value in reward.items() if (key, value) not in (("type", "gail"), ("state_only", False))
    }
    kept = {key: value for key, value in main.items() if key not in ("reward_model", "max_env_step")}
    main = merged({"policy": own}, kept) | ({"reward_model": others | {"type": reward["type"]}} if others else {})
    return NamedPair(main, merged({"policy": {"type": CLONER}}, create), "")


class Cloning:
    """`given` is from `for_cloner`, and `known` has the env's spec and the demonstrations."""

    def __init__(self, given: NamedPair, known: Inputs) -> None:
        assert known.dataset is not None
        self._given, self._known, self._demos = given, known, known.dataset

    def experiment(self, design: Design, metric: str | None) -> Experiment:
        """`metric` is None without an env."""
        (main, create), demos = self._given, self._demos
        chosen = cloning_config(self._known.spec, episode_lengths(demos), metric)
        with quietly():
            experiment = bind_experiment((merged(merged(chosen, {"policy": {"model": design.values}}), main), create))
        # The learning rate must fall to its end within any budget.
        updates = max(min(experiment.policy.total_updates(len(demos)), experiment.run.max_train_iter), 1)
        return replace(experiment, policy=replace(experiment.policy, updates=updates))

    def resumed(self, stored: Tree) -> Experiment:
        design = Design(stored["policy"]["model"])
        return self.experiment(design, stored["env"]["eval_metric"])

    def inputs(self, experiment: Experiment) -> Inputs:
        return read_inputs(experiment, known=self._known)

    def tried(self, design: Design, seed: int | None, metric: str, tries_memory: bool = True) -> tuple[Design, Score]:
        """The best design near this one."""
        scores: dict[str, Score] = {}  # a change that the user's settings undo is not tried

        def trial(design: Design) -> Score:
            whole = self.experiment(design, metric)
            if (name := self._described(whole, design)) not in scores:
                env = replace(whole.env, n_evaluator_episode=min(whole.env.n_evaluator_episode, _TRIAL_EPISODES))
                short = replace(shortened(whole, len(self._demos)), env=env)
                with trained(short, seed, self.inputs(short)) as job:
                    scores[name] = score_of(job)  # type: ignore[assignment]
                logger.info("A short trial of %s had %s.", name, scores[name])
            return scores[name]

        values = episode_lengths(self._demos).max() * self._demos.obs[0].size
        return after_trials(design, trial, tries_memory and values <= _MOST_REMEMBERED)

    def checked(self, design: Design, seed: int | None) -> Design:
        """Without an env, no trial would show that noise harms a fine task, or chunks a smooth controller."""
        if design.values.get("input_noise"):
            design = design.choosing("input_noise", 0.0, "there is no env to show whether it helps")
        if design.values["chunk"] == 1 or design.values["memory_size"]:
            return design
        plain = self.experiment(one_step(design, ""), None)
        if (found := measure_held_out(plain, seed, self.inputs(plain))) is None:
            return design
        error, repeating = found.errors["action_error"], found.errors["repeat_error"]
        reason = f"a one-step clone has a held-out error of {error:.2g}, and repeating the last action {repeating:.2g}"
        return one_step(design, reason) if error < _WELL_BELOW * repeating else design

    def choices(self, experiment: Experiment, design: Design) -> list[str]:
        """A line for each."""
        given, values = dotted(self._given[0]), self._values(experiment, design)
        reasons = {
            key: "it was set so" if f"policy.model.{key}" in given else why for key, why in design.reasons.items()
        }
        return [f"policy.model.{key} is {values[key]!r}, since {reason}." for key, reason in reasons.items()]

    def _described(self, experiment: Experiment, design: Design) -> str:
        return ", ".join(f"{key}={value!r}" for key, value in self._values(experiment, design).items())

    @staticmethod
    def _values(experiment: Experiment, design: Design) -> Mapping[str, Any]:
        model = unbind(experiment.policy)["model"]
        return {key: model[key] for key in design.values}
