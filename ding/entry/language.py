"""The entry for language models: it binds their config, and hands their parts to the one loop."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ding.accel.cpu import tuned_cpu
from ding.accel.runtime import Runtime
from ding.builder.experiment import CreateConfig, RewardEntry, bind_part, bind_rewards, is_language_model, within
from ding.builder.learners import checked_seed, device_for
from ding.builder.run_config import HOOK, RunConfig
from ding.config.binder import Binder
from ding.config.files import ConfigInput, NamedPair, Tree, load_pair, merged
from ding.config.settings import setting, unbind
from ding.core.errors import InputError, Problems
from ding.core.registry import POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.distributed import ranks
from ding.llm.collector import Encoded, HeldOut, LatestGroups, PromptsConfig, PromptSource, encode
from ding.llm.config import GRPOConfig
from ding.llm.model import LanguageModel
from ding.llm.policy import GRPOPolicy
from ding.llm.prompts import Row
from ding.llm.verifiers import FunctionConfig, VerifierConfig
from ding.pipeline import loop
from ding.pipeline.checkpoints import periodic
from ding.pipeline.job import Job
from ding.reward_model.base import Context
from ding.reward_model.mixer import Mixer, Term, unique_names
from ding.utils.checkpoint import read_checkpoint, restore
from ding.utils.files import PathLike, require_writable
from ding.utils.seeding import seed_globals


@dataclass(frozen=True, kw_only=True)
class LanguageRunConfig(RunConfig):
    eval_freq: int = setting("policy.eval.evaluator.eval_freq", 50, "Updates between evaluations.", at_least=1)
    log_freq: int = setting(f"{HOOK}.log_show_after_iter", 1, "Updates between TensorBoard points.", at_least=1)


@dataclass(frozen=True)
class LanguageExperiment:
    source: str
    kind: str
    run: RunConfig
    prompts: PromptsConfig
    policy: GRPOConfig
    rewards: tuple[RewardEntry, ...]

    def as_pair(self) -> tuple[Tree, Tree]:
        """Prompts that were given in Python are not copied into every checkpoint."""
        given = {name: getattr(self.prompts, name) for name in ("prompts", "eval_prompts")}
        noted = {k: "<given in Python>" for k, v in given.items() if isinstance(v, Iterable) and not isinstance(v, str)}
        env = unbind(dataclasses.replace(self.prompts, **noted))  # type: ignore[arg-type]
        rewards = [{"type": entry.kind, **unbind(entry.config)} for entry in self.rewards]
        main = merged(unbind(self.run), {"env": env, "policy": unbind(self.policy), "reward_model": rewards})
        return main, {"policy": {"type": self.kind}}


def serial_pipeline_llm(
    input_cfg: ConfigInput,
    seed: int = 0,
    model: Any = None,
    tokenizer: Any = None,
    max_train_iter: float | None = 1e10,
    max_env_step: float | None = 1e10,
) -> GRPOPolicy:
    """Fine-tune a causal LM, write it to `<exp_name>/model`, and return the policy. An env step is a completion.

    `model` and `tokenizer` stand in for those of `policy.model.name`. The model is trained in place.
    """
    experiment = bind_language(load_pair(input_cfg))
    run = within(experiment.run, max_train_iter, max_env_step)
    with ranks.joined(run.multi_gpu, experiment.policy.cuda):
        return _train(dataclasses.replace(experiment, run=run), seed, model, tokenizer)


def _train(experiment: LanguageExperiment, seed: int, model: Any, tokenizer: Any) -> GRPOPolicy:
    run = experiment.run
    require_writable(run.exp_name)
    policy, mixer, prompts, held_out = _built(experiment, seed, model, tokenizer)
    if run.start_from is not None and not (run.resume and periodic(run.exp_name)):
        restore(policy.parts(training=False), read_checkpoint(run.start_from), run.start_from)
    job = Job(
        config=run,
        pair=experiment.as_pair(),
        source=PromptSource(prompts, policy.language_model, policy.config, policy.runtime),
        replay=LatestGroups(policy.runtime),
        policy=policy,
        reward_model=mixer,
        evaluate=held_out.evaluate,
        stop_value=experiment.prompts.stop_value,
        diagnostics=held_out,
    )
    with tuned_cpu(policy.model.num_parameters()), loop.monitor_for(job) as monitor:
        loop.train(job, monitor)
        if not ranks.place.rank:
            policy.export(monitor.folder / "model")
    return policy


def trained(pair: NamedPair, state: Mapping[str, Any] | None, path: PathLike | None) -> tuple[GRPOPolicy, HeldOut]:
    """With the weights of `state` or of a checkpoint, or else as the model was published."""
    experiment = bind_language(pair)
    policy, _, _, held_out = _built(experiment, 0, None, None)
    if state is None and (path := path or experiment.run.load_path):
        state = read_checkpoint(path)
    if state is not None:
        restore(policy.parts(training=False), state, path or "state_dict")
    return policy, held_out


def bind_language(pair: NamedPair) -> LanguageExperiment:
    main, create = pair
    problems = Problems(pair.source)
    if not is_language_model(create):
        raise InputError("serial_pipeline_llm needs policy.type 'grpo' or 'drgrpo' in the create config.")
    create_binder = Binder(create, problems)
    if (creation := create_binder.bind(CreateConfig, owner="the create config")) and creation.collector == "ray":
        problems.add("collector.type 'ray' steps envs. To share out prompts, see policy.multi_gpu.")
    create_binder.finish()

    section = main.get("reward_model")
    if callable(section) or isinstance(section, list | tuple):  # a function stands for a section of its own
        entries = [section] if callable(section) else section
        main["reward_model"] = [entry if isinstance(entry, Mapping) else {"function": entry} for entry in entries]
    for entry in main["reward_model"] if isinstance(main.get("reward_model"), list) else [section]:
        if isinstance(entry, dict) and "function" in entry:
            entry.setdefault("type", "function")

    binder, kind = Binder(main, problems), create["policy"]["type"]
    run, prompts = binder.bind(LanguageRunConfig), binder.bind(PromptsConfig, "env", "prompts")
    policy = bind_part(binder, problems, "policy", POLICY_REGISTRY, kind)
    create_kind = create_binder.take("reward_model.type")
    rewards = bind_rewards(binder, problems, main, create_kind)
    if not (section or create_kind):
        problems.add("reward_model is missing. It is a function that scores completions, or a list of them.")
    texts = [
        name
        for name, model in REWARD_MODEL_REGISTRY.items()
        if issubclass(getattr(model, "Config", object), VerifierConfig)
    ]
    for entry in rewards:
        if entry.kind not in texts:
            problems.add(f"{entry.key}.type {entry.kind!r} cannot score text. Choose from: {', '.join(texts)}.")
    binder.finish()
    problems.raise_any()
    assert run is not None and prompts is not None
    return LanguageExperiment(pair.source, kind, run, prompts, policy, tuple(rewards))


def _built(
    experiment: LanguageExperiment, seed: int, network: Any, tokenizer: Any
) -> tuple[GRPOPolicy, Mixer, list[Encoded], HeldOut]:
    config, rows = experiment.policy, experiment.prompts.read()
    runtime = Runtime(checked_seed(seed), device_for(config.cuda), shard=ranks.place.shard)
    seed_globals(runtime.seed)
    model = LanguageModel(config, runtime.device, network, tokenizer, experiment.prompts.chat)
    prompts, held_out = (encode(part, model, experiment.prompts, config.max_completion_length) for part in rows)
    model.keep_padding_apart([prompt.ids for prompt in prompts + held_out])
    policy = POLICY_REGISTRY[experiment.kind](config, model, runtime)
    mixer = _mixer(experiment, policy, rows[0] + rows[1])
    return policy, mixer, prompts, HeldOut(held_out, policy, mixer)


def _mixer(experiment: LanguageExperiment, policy: GRPOPolicy, rows: list[Row]) -> Mixer:
    terms = []
    names = unique_names(
        getattr(config.function, "__name__", kind) if isinstance(config, FunctionConfig) else kind
        for _, kind, config in experiment.rewards
    )
    for (_, kind, config), name in zip(experiment.rewards, names, strict=True):
        verifier = REWARD_MODEL_REGISTRY[kind](config, Context(policy.spec, policy.runtime, 1.0, name=name))
        verifier.check(rows)
        terms.append(Term(kind, verifier, config.weight))
    return Mixer(terms, policy.runtime)
