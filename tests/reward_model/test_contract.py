"""What every registered reward model must do, with every policy."""

import dataclasses

import pytest
import torch

from ding.accel.runtime import Runtime
from ding.entry import serial_pipeline_reward_model_offpolicy, serial_pipeline_reward_model_onpolicy
from ding.llm.verifiers import VerifierConfig
from ding.utils import POLICY_REGISTRY, REWARD_MODEL_REGISTRY, InputError
from tests.helpers import RECURRENT, built, covering, leaves, mainly, pair, policy_cases, result, weights
from tests.reward_model.helpers import (
    BONUSES,
    COMPARERS,
    IMITATORS,
    fed,
    kinds_of,
    mixer_for,
    random_steps,
    record_expert,
    refusals,
    sampler,
    section,
    tensors,
    working_pairs,
)

MODELS = IMITATORS + BONUSES
VARIANTS = ("one step, off-policy entry", "three steps, on-policy entry")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_only_the_impossible_pairs_are_refused():
    refused = {(kind, policy) for kind in MODELS for policy, box in policy_cases() if refusals(kind, policy, box)}
    by_values = "dqn", "sql", "dqfd", "discrete_cql", "mdqn", "c51", "rainbow", "qrdqn", "iqn", "fqf"
    no_probabilities = *by_values, "td3", "ddpg", "td3_bc", "d4pg", "sequence_rl", *RECURRENT
    impossible = {(kind, name) for kind in ("airl", "guided_cost") for name in no_probabilities}
    impossible |= {("sqil", name) for name in ("ppo", "ppo_offpolicy", "a2c", "pg", "impala")}
    assert refused == impossible | {(kind, name) for kind in MODELS for name in ("bc", "sequence_bc")}
    assert {*MODELS, *COMPARERS, *kinds_of(VerifierConfig), "env", "frozen"} == set(REWARD_MODEL_REGISTRY)


@pytest.mark.parametrize(
    ("policy", "models", "reason"),
    [
        ("dqn", section("airl"), "reward_model.type 'airl' needs action probabilities"),
        ("ppo", section("sqil"), "trains on the expert's steps"),
        ("dqn", section("rnd", intrinsic_reward_type="new"), "no second critic"),
        ("bc", section("gail"), "reads no reward"),
        ("dqn", [section("sqil"), section("pwil")], "cannot be mixed with 'pwil'"),
        ("dqn", [section("rnd"), section("pdeil", state_only=True)], "reward_model.1.state_only cannot be"),
        ("dqn", [section("rnd"), section("gail", hidden_sise=3)], "Did you mean reward_model.1.hidden_size"),
        ("dqn", section("gail", input_size=9), "reward_model.input_size is 9"),
        ("dqn", section("pwil", a_size=2), "reward_model.a_size is 2"),
        ("dqn", section("icm", obs_shape=4), "reward_model.obs_shape is 4"),
    ],
)
def test_a_refusal_gives_its_reason(policy, models, reason):
    record_expert()
    with pytest.raises(InputError, match=reason):
        built(policy, "Line-v0", {"reward_model": models})


@pytest.mark.parametrize(
    ("kind", "policy", "continuous", "variant"),
    covering(
        [(*case, variant) for case in working_pairs() for variant in VARIANTS],
        # Each model and each policy with each variant, and each model with each kind of action and of replay.
        lambda kind, policy, box, variant: [
            (kind, variant),
            (policy, box, variant),
            (kind, box),
            (kind, POLICY_REGISTRY[policy].sample_format),
        ],
    ),
)
def test_the_models_output_reaches_the_gradient(kind, policy, continuous, variant, monkeypatch):
    record_expert(continuous=continuous)
    settings = {"reward_model": section(kind)}
    if policy in ("td3", "ddpg", "td3_bc", "d4pg"):  # else they never act near the expert, and PDEIL pays them nothing
        settings["policy.collect.noise_sigma"] = 0.7
    if policy in ("r2d2", "r2d3", "ngu"):  # whose default step is no larger than the difference that is asked for below
        settings["policy.learn.learning_rate"] = 1e-3
    entry = serial_pipeline_reward_model_offpolicy
    if variant.startswith("three"):
        entry = serial_pipeline_reward_model_onpolicy
        settings |= {"policy.nstep": 3} if POLICY_REGISTRY[policy].learns_off_policy else {}
    config = pair(policy, "Line-v0", settings, continuous=continuous, reward_scale=0)
    monkeypatch.setattr("ding.reward_model.diagnostics.ROWS", 24)

    first = weights(entry(config, max_env_step=64))
    if variant.startswith("one"):  # a run repeats, so the difference below is the model's
        assert torch.equal(first, weights(entry(config, max_env_step=64)))
    model = REWARD_MODEL_REGISTRY[kind]
    score = model.score
    monkeypatch.setattr(model, "score", lambda self, steps: -score(self, steps))
    assert result()["train_iter"] > 0
    assert (first - weights(entry(config, max_env_step=64))).abs().max() > 1e-4


@pytest.mark.parametrize("kind", IMITATORS)
def test_imitation_never_sees_the_env_reward(kind):
    record_expert(continuous=True)
    configs = (
        pair("sac", "Line-v0", {"reward_model": section(kind)}, continuous=True, reward_scale=s) for s in (0, -50)
    )
    assert torch.equal(*(weights(serial_pipeline_reward_model_offpolicy(c, max_train_iter=8)) for c in configs))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("continuous", [False, True])
def test_a_step_scores_the_same_alone_in_a_batch_and_twice(kind, continuous):
    record_expert(continuous=continuous)
    mixer = mixer_for(kind, continuous, **({"spectral_norm": True} if kind == "gail" else {}))
    window = fed(mixer, random_steps(continuous))
    before = mixer.state_dict()
    whole = mixer.score(window)["reward"]
    alone = [mixer.score({name: column[t : t + 1] for name, column in window.items()})["reward"] for t in range(12)]
    assert whole.isfinite().all()
    assert whole.std() > 0
    assert torch.equal(whole, mixer.score(window)["reward"])
    torch.testing.assert_close(torch.cat(alone), whole[:12], atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(mixer.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["gail", "airl", *BONUSES])
def test_training_moves_every_predictor_and_no_frozen_target(kind):
    record_expert()
    mixer = mixer_for(kind)
    model = mixer.terms[0].model.scoring_state
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    fed(mixer, random_steps())
    still = {name for name, parameter in model.named_parameters() if torch.equal(parameter, before[name])}
    assert still == {name for name in before if ".target." in name}


@pytest.mark.parametrize("executor", ["native", pytest.param("cuda_graph", marks=needs_gpu)])
@pytest.mark.parametrize("kind", mainly(MODELS, "gail", "pwil", "sqil"))
def test_training_and_scoring_agree_with_eager(kind, executor):
    record_expert()
    options, device = {"spectral_norm": True} if kind == "gail" else {}, "cpu" if executor == "native" else "cuda"
    steps, found = random_steps(), []
    for name in ("eager", executor):
        mixer = mixer_for(kind, extra={"policy.executor": name, "policy.cuda": device == "cuda"}, **options)
        for _ in range(4):
            mixer.train(sampler(stored := mixer.observe(steps), device))
        window = {k: v.to(device) for k, v in tensors({**stored, "expert": stored["first"]}).items()}
        found.append((mixer.score(window)["reward"], mixer.state_dict()))
    assert mixer._score.executor == executor
    torch.testing.assert_close(*found, atol=2e-4, rtol=2e-3)


@pytest.mark.parametrize("kind", MODELS)
def test_scoring_runs_on_the_meta_device(kind):
    record_expert()
    on_cpu = mixer_for(kind)
    window, model = fed(on_cpu, random_steps(), rounds=1), on_cpu.terms[0].model
    runtime = Runtime(device=torch.device("meta"))
    model = type(model)(model.config, dataclasses.replace(model.context, runtime=runtime))
    found = [
        model.score({name: column.to("meta") for name, column in window.items()}),
        *leaves(model.scoring_state.state_dict()),
    ]
    assert {tensor.device.type for tensor in found} == {"meta"}


def test_rewards_are_scored_when_drawn_and_never_stored(monkeypatch):
    """A stub pays 1 in the first round, and 2 from then on."""
    rounds, seen = [], []
    model, policy_class = REWARD_MODEL_REGISTRY["rnd"], POLICY_REGISTRY["dqn"]
    prepare = policy_class.prepare
    monkeypatch.setattr(model, "observe_round", lambda *_: rounds.append(1))
    monkeypatch.setattr(model, "score", lambda _, steps: torch.full_like(steps["env_reward"], min(len(rounds), 2)))
    monkeypatch.setattr(policy_class, "prepare", lambda self, w: seen.append((w, prepare(self, w))) or seen[-1][1])
    settings = {
        "policy.nstep": 3,
        "policy.discount_factor": 0.5,
        "reward_model": section("rnd", intrinsic_reward_type="assign"),
    }
    serial_pipeline_reward_model_offpolicy(pair(settings=settings, length=1000, reward=7.0), max_env_step=64)
    window, batches = seen[-1]
    from_the_first_round = batches["obs"][..., 1] < 16
    assert batches["reward"][from_the_first_round].unique().tolist() == [2 + 1 + 0.5]
    assert window["env_reward"].unique().tolist() == [7]


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (section("rnd"), {"rnd": 1, "env": 1}),
        (section("rnd", extrinsic_reward_norm_max=4), {"rnd": 1, "env": 0.25}),
        (section("rnd", intrinsic_reward_type="assign"), {"rnd": 1}),
        ([section("gail"), section("rnd", weight=3)], {"gail": 1, "rnd": 3}),
        (
            [section("gail", weight=2), section("rnd"), section("rnd"), dict(type="env", weight=0.1)],
            {"gail": 2, "rnd": 1, "rnd_2": 1, "env": 0.1},
        ),
    ],
)
def test_the_reward_is_the_weighted_sum_of_its_terms(models, expected):
    record_expert()
    _, mixer = built("dqn", "Line-v0", {"reward_model": models})
    window = fed(mixer, random_steps())
    parts = {term.name: term.model.score(window) for term in mixer.terms}
    assert parts.keys() == expected.keys()
    torch.testing.assert_close(mixer.score(window)["reward"], sum(expected[name] * parts[name] for name in parts))
