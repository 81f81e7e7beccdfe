"""Puts a run's reward models together, and refuses the pairs that cannot work, by what each part declares."""

from collections.abc import Iterator
from dataclasses import replace

from ding.builder.experiment import Experiment, RewardEntry
from ding.core.errors import Problems
from ding.core.registry import POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos
from ding.policy.base import Policy
from ding.reward_model.base import Context, Needs
from ding.reward_model.env import EnvRewardConfig
from ding.reward_model.exploration.bonus import BonusConfig
from ding.reward_model.mixer import Mixer, unique_names
from ding.reward_model.saved import SavedReward
from ding.reward_model.terms import Term, make_term
from ding.utils.log import logger

RewardInputs = dict[str, Demos | SavedReward]
"""What the reward models read from files, by their key in the config."""


def reward_mismatches(experiment: Experiment, spec: EnvSpec) -> list[str]:
    """Why the reward models cannot work with this policy or env."""
    if not experiment.rewards:
        return []
    name = str(experiment.create.policy_type)
    if POLICY_REGISTRY[name].data == "dataset":
        return [f"reward_model cannot be: policy type {name!r} reads no reward. For both, see policy.warm_start."]
    hidden = any(entry.config.needs.hidden_env_reward for entry in experiment.rewards)
    if hidden and POLICY_REGISTRY[name].data == "envs" and (key := experiment.policy.reads_reward):
        return [f"policy.{key} cannot be: it would show the policy the env's reward, which leaks the task."]
    return [
        f"{key}.{problem}"
        for key, kind, config in experiment.rewards
        for problem in list(_unmet(config.needs, kind, name)) + config.mismatches(spec)
    ]


def _unmet(needs: Needs, kind: str, name: str) -> Iterator[str]:
    """The needs of the model `kind` that the policy `name` does not meet."""

    def lacks(offer: str, value: object = True) -> str:
        """Empty if the policy has it, and else the types that do."""
        able = [other for other, policy in sorted(POLICY_REGISTRY.items()) if getattr(policy, offer, None) == value]
        return "" if name in able else f"Policy types that would do: {', '.join(able)}."

    if advice := lacks("data", "prompts" if needs.text else "envs"):
        verb = "scores" if needs.text else "cannot score"
        yield f"type {kind!r} {verb} text, so it does not work with {name!r}. {advice}"
    if needs.action_probabilities and (advice := lacks("has_log_prob")):
        yield f"type {kind!r} needs action probabilities of single steps, which {name!r} lacks. {advice}"
    if needs.expert_share and (advice := lacks("learns_off_policy")):
        yield f"type {kind!r} trains on the expert's steps, which {name!r} cannot. {advice}"
    if needs.second_critic and (advice := lacks("has_second_critic")):
        yield f"type {kind!r} is set to have a critic of its own, but {name!r} has no second critic. {advice}"


def read_reward_inputs(experiment: Experiment, spec: EnvSpec, problems: Problems) -> RewardInputs:
    inputs: RewardInputs = {}
    models: list[RewardEntry] = []  # with those that a saved reward holds
    for entry in experiment.rewards:
        with problems.caught():
            if (source := entry.config.read_input(spec)) is not None:
                inputs[entry.key] = source
            models += (
                [RewardEntry(entry.key, *held) for held in source.configs]
                if isinstance(source, SavedReward)
                else [entry]
            )

    # Every other model must be able to score the expert steps that one mixes into the policy's draws.
    for key, kind, config in experiment.rewards:
        if config.needs.expert_share and isinstance(demos := inputs.get(key), Demos):
            for other in (model for model in models if model.key != key):
                needs, subject = other.config.needs, f"reward_model: {kind!r}"
                if needs.own_steps_only or needs.expert_share:
                    problems.add(f"{subject} cannot be mixed with {other.kind!r}, which cannot score its expert steps.")
                if needs.recorded_reward and demos.reward is None:
                    problems.add(f"{subject} can be mixed with the env's reward only if its demonstrations hold it.")
    return inputs


def _kept_apart(entry: RewardEntry) -> RewardEntry:
    is_added = isinstance(config := entry.config, BonusConfig) and config.mode == "add"
    return entry._replace(config=replace(config, mode="new")) if is_added else entry  # type: ignore[call-arg]


def build_mixer(experiment: Experiment, policy: Policy, inputs: RewardInputs, random_steps: Columns) -> Mixer:
    entries = list(experiment.rewards)
    if getattr(policy, "keeps_bonus_apart", False):
        entries = [_kept_apart(entry) for entry in entries]
        if not any(isinstance(entry.config, BonusConfig) for entry in entries):
            logger.warning("This policy explores by a bonus, and there is none. Add reward_model=dict(type='ngu').")
    if not any(isinstance(entry.config, EnvRewardConfig) for entry in entries):
        # The env's reward stays hidden unless every model is a bonus on top of it.
        weight = min((entry.config.env_weight for entry in entries), default=1.0)
        entries += [RewardEntry("", "env", EnvRewardConfig(weight=weight))] if weight else []

    gamma, ignore_done = policy.config.discount_factor, policy.config.ignore_done
    shared = Context(policy.spec, policy.runtime, gamma, ignore_done, random_steps=random_steps)
    terms: list[Term] = []
    names = unique_names(entry.config.own_name or entry.kind for entry in entries)
    for (key, kind, config), name in zip(entries, names, strict=True):
        source, context = inputs.get(key), replace(shared, name=name)
        if isinstance(source, SavedReward):
            terms += source.terms(context, config.weight)
            continue
        log_prob = policy.log_prob if config.needs.action_probabilities else None
        context = replace(context, demo_rows=len(source or ()), log_prob=log_prob)
        terms.append(make_term(kind, REWARD_MODEL_REGISTRY[kind], config, context, config.weight))
        if source is not None:
            terms[-1].set_demos(source)
    if any(entry.config.needs.second_critic for entry in entries):
        policy.add_second_critic()
    return Mixer(terms, policy.runtime)
