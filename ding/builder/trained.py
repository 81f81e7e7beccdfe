"""Builds a policy that has been trained: for a config, or from its checkpoint alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ding.builder.experiment import Experiment, bind_experiment, bind_part
from ding.builder.learners import Learners, build_learners, load_into, make_runtime, seeded
from ding.config.binder import Binder
from ding.config.files import load_pair
from ding.core.errors import InputError, Problems
from ding.core.registry import POLICY_REGISTRY
from ding.core.spec import EnvSpec
from ding.llm.model import LanguageModel
from ding.policy.team.policy import make_policy
from ding.utils.checkpoint import read_checkpoint
from ding.utils.files import PathLike
from ding.utils.run_folder import RunFolder


def trained_for(
    experiment: Experiment, seed: int | None, state: Mapping[str, Any] | None, path: PathLike | None
) -> Learners:
    """With the weights of `state`, of `path`, or of the config's own path. A language model has some without any."""
    run = experiment.run
    source: object = "state_dict"
    if state is None and (path := path or run.learner_load_path or run.state_dict_path or run.load_path):
        state, source = read_checkpoint(path), path
    if state is None and experiment.kind != "prompts":
        raise InputError("There is no policy to use: give a checkpoint's path or a state_dict, or policy.load_path.")
    experiment = experiment.with_networks_of(state or {})
    if experiment.policy.executor == "cuda_graph" and experiment.device.type == "cpu":  # it was trained elsewhere
        experiment = replace(experiment, policy=replace(experiment.policy, executor="auto"))
    learners = build_learners(experiment, seed)
    if state is not None:
        load_into(learners.policy, state, source)
    return learners


def saved_policy(file: Path, model: Any, tokenizer: Any, cuda: bool, trust: bool) -> Any:
    """Only the policy's own settings are read, so the env, the reward models and their files need not be at hand."""
    content = read_checkpoint(file)
    if "main_config" not in content:
        raise InputError(f"{file} holds weights, but not the config that they belong to. Use ding.entry.eval with one.")
    main, kind = content["main_config"], content["create_config"]["policy"]["type"]
    if kind not in POLICY_REGISTRY:
        raise InputError(f"{file} holds a policy of type {kind!r}. Import the module that registers that type first.")
    if "statistics" in content and model is None:
        raise InputError(f"{file} was trained with a model of your own. Pass a new one of that class as model=.")
    problems = Problems(str(file))
    config = bind_part(Binder(main, problems), problems, "policy", POLICY_REGISTRY, kind)
    problems.raise_any()

    runtime = replace(make_runtime(replace(config, cuda=cuda), content["seed"]), executor="eager")
    runtime.clock.env_step, runtime.clock.train_iter = content["last_step"], content["last_iter"]
    policy_class = POLICY_REGISTRY[kind]
    with seeded(runtime):
        if policy_class.data == "prompts":
            language_model = LanguageModel(config, runtime.device, model, tokenizer, main["env"]["chat"])
            policy = policy_class(config, language_model, runtime)
        elif content["spec"] is None:  # then the env is made once, to read its spaces
            spec = bind_experiment(load_pair(file, trust), with_reward_model=False).env.probe()
            policy = make_policy(policy_class, config, spec, runtime, model)
        else:
            policy = make_policy(policy_class, config, EnvSpec.from_content(content["spec"]), runtime, model)
    load_into(policy, content, file)
    if folder := RunFolder.holding(file):
        policy.folder = folder.exact
        judged = folder.best if main.get("final_policy") == "best" else next(iter(folder.checkpoints().values()), None)
        with suppress(OSError, ValueError):  # the run may not have finished
            policy.verdict = folder.read_result().get("verdict") if file == judged else None
    return policy
