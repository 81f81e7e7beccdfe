"""Puts a run's reward models together, and refuses the pairs that cannot work."""

import dataclasses
from typing import Any

from ding.builder.experiment import Experiment, RewardEntry
from ding.compat.reward import UserReward, UserRewardConfig
from ding.core.errors import Problems
from ding.core.registry import POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos
from ding.data.demos.checks import load_for_env
from ding.policy.base import Policy
from ding.policy.offline.bc import BCConfig
from ding.reward_model.base import Context, PolicyTraits, RewardConfig
from ding.reward_model.imitation.base import ImitationConfig
from ding.reward_model.mixer import Mixer, Term, unique_names
from ding.reward_model.saved import FrozenConfig, SavedReward, require_same_spaces

RewardInputs = dict[str, Demos | SavedReward]
"""The files that reward models read, by their key in the config."""


def reward_mismatches(experiment: Experiment, spec: EnvSpec) -> list[str]:
    if experiment.rewards and isinstance(experiment.policy, BCConfig):
        return ["reward_model cannot be: policy type 'bc' reads no reward. For both, see policy.warm_start."]
    imitates = any(isinstance(entry.config, ImitationConfig | FrozenConfig) for entry in experiment.rewards)
    if (key := experiment.policy.reads_reward) and imitates:
        return [f"policy.{key} cannot be: it would show the policy the env's reward, which leaks the task."]
    name = str(experiment.create.policy_type)
    policy = POLICY_REGISTRY[name]
    traits = PolicyTraits(name, policy.has_log_prob, policy.learns_off_policy, policy.has_second_critic)
    return [f"{key}.{problem}" for key, _, config in experiment.rewards for problem in config.mismatches(spec, traits)]


def load_reward_inputs(experiment: Experiment, spec: EnvSpec, problems: Problems) -> RewardInputs:
    inputs: RewardInputs = {}
    kinds = {entry.kind for entry in experiment.rewards}
    for key, _, config in experiment.rewards:
        with problems.caught():
            if isinstance(config, ImitationConfig):
                options = {"trust_pickle": config.trust_pickle, "state_only": config.state_only}
                inputs[key] = load_for_env(config.demos_path, spec, **options)
            elif isinstance(config, FrozenConfig):
                saved = inputs[key] = SavedReward(config.load_path)
                require_same_spaces(saved.spec, spec.observation_space, spec.action_space, saved.path)
                kinds |= saved.kinds

    # SQIL trains on expert steps, which every other term must then be able to score.
    mixed_in = [inputs.get(entry.key) for entry in experiment.rewards if entry.kind == "sqil"]
    if mixed_in and ("pwil" in kinds or len(mixed_in) > 1):
        problems.add("reward_model: 'sqil' cannot be mixed with 'pwil' or itself, which cannot score its expert steps.")
    if "env" in kinds and any(isinstance(demos, Demos) and demos.reward is None for demos in mixed_in):
        problems.add("reward_model: 'sqil' can be mixed with the env's reward only if its demonstrations hold rewards.")
    return inputs


def build_mixer(experiment: Experiment, policy: Policy, inputs: RewardInputs, random_steps: Columns) -> Mixer:
    entries = list(experiment.rewards)
    if all(entry.kind != "env" for entry in entries):
        # The env's reward stays hidden unless every model is a bonus on top of it.
        weight = min((entry.config.env_weight for entry in entries), default=1.0)
        entries += [RewardEntry("", "env", RewardConfig(weight=weight))] if weight else []

    gamma, ignore_done = policy.config.discount_factor, policy.config.ignore_done
    shared = Context(policy.spec, policy.runtime, gamma, ignore_done, random_steps=random_steps)
    terms: list[Term] = []
    for (key, kind, config), name in zip(entries, unique_names(entry.kind for entry in entries), strict=True):
        source = inputs.get(key)
        if isinstance(source, SavedReward):
            terms += source.terms(dataclasses.replace(shared, name=name), config.weight)
            continue
        context = dataclasses.replace(shared, name=name, demo_rows=len(source or ()), log_prob=policy.log_prob)
        found = REWARD_MODEL_REGISTRY[kind]
        model: Any = (
            UserReward(found, config, context) if isinstance(config, UserRewardConfig) else found(config, context)
        )
        if source is not None:
            model.fit(source)
        terms.append(Term(kind, model, config.weight))
    if any(term.model.column == "intrinsic_reward" for term in terms):
        policy.add_second_critic()
    return Mixer(terms, policy.runtime)
