import copy
import dataclasses
from pathlib import Path

import pytest
from torch import nn

from ding.builder.experiment import bind_experiment
from ding.cli.reference import render
from ding.config.files import as_source, load_pair
from ding.entry import serial_pipeline
from ding.utils import POLICY_REGISTRY, InputError
from tests.helpers import AGENTS, ROOT, pair
from tests.toy_envs import Counter


def test_all_problems_come_together_before_any_env_or_folder():
    settings = {
        "policy.learn.learning_rte": 0.1,
        "policy.discount_factor": 1.5,
        "env.collector_env_num": "many",
        "reward_model": dict(type="gail", expert_data_path="absent.npz"),
    }
    made = Counter.made
    with pytest.raises(InputError) as error:
        serial_pipeline(pair(settings=settings))
    assert sorted(str(error.value).splitlines()) == [
        "env.collector_env_num must be a whole number (at least 1), not 'many'.",
        "policy.discount_factor must be a number (at least 0 and at most 1), not 1.5.",
        "policy.learn.learning_rte is not a setting of 'dqn'. Did you mean policy.learn.learning_rate?",
        "reward_model.expert_data_path: absent.npz does not exist.",
    ]
    assert Counter.made == made
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("policy.lern.batch_size", 8, "Did you mean policy.learn.batch_size"),
        ("policy.learning_rate", 0.1, "Did you mean policy.learn.learning_rate"),
        ("policy.cdua", True, "Did you mean policy.cuda"),
        ("max_env_steps", 10, "Did you mean max_env_step"),
        ("reward_modle.type", "gail", "Did you mean reward_model"),
        ("policy.learn", 3, "policy.learn must be a dict"),
        ("policy.cuda", "yes", "must be True or False"),
        ("policy.nstep", 2.5, "must be a whole number"),
        ("policy.nstep", True, "must be a whole number"),
        ("policy.learn.learning_rate", float("nan"), "must be a number"),
        ("policy.executor", "jit", "'auto' or 'eager' or 'onnx' or 'cuda_graph'"),
        ("policy.executor", "cuda_graph", "needs a GPU"),
        ("policy.model.encoder_hidden_size_list", [8, 0], "at least 1"),
        ("policy.model.activation", "softsine", "policy.model.activation must be"),
        ("policy.learn.learning_rate", float("inf"), "must be a number"),
        ("policy.type", "ppo", "policy.type is 'ppo' in the main config"),
        ("policy.multi_agent", True, "only False is supported"),
        ("policy.model.obs_shape", 5, "policy.model.obs_shape is 5, but the env Counter-v0"),
        ("policy.model.action_shape", 3, "policy.model.action_shape is 3, but the env Counter-v0"),
        ("env.env_id", "CartPol-v1", "env.env_id is 'CartPol-v1'.*CartPole"),
        ("env.env_id", "Pendulum-v1", "policy.type needs Discrete actions"),
        ("env.env_kwargs.colour", "red", "Counter-v0 cannot be made.*colour"),
        ("env.wrappers", ["NoSuchWrapper"], "env.wrappers.0"),
        ("reward_model.type", "gale", "reward_model.type is 'gale'.*gail"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(key, value, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline(pair(settings={key: value}), max_train_iter=1)
    assert not list(Path().iterdir())


def test_an_unknown_type_lists_those_we_have():
    with pytest.raises(InputError, match=r"policy.type is 'a3c'.*a2c, bc, c51"):
        bind_experiment(pair("a3c"))


def test_other_keys_are_mentioned_and_let_through(caplog):
    bind_experiment(pair(settings={"policy.learn.my_note": "[bold]", "policy.learn.target_theta": 0.1}))
    assert "policy.learn.my_note is not a setting of 'dqn', and is ignored" in caplog.text
    assert "no effect here: policy.learn.target_theta" in caplog.text


def test_the_callers_config_is_not_changed():
    config = pair(settings={"env.wrappers": [dict(type="TimeLimit", max_episode_steps=2)]})
    before = copy.deepcopy(config)
    serial_pipeline(config, max_train_iter=1)
    assert config == before


@pytest.mark.parametrize("name", AGENTS)
def test_the_saved_config_binds_to_the_same_settings(name):
    settings = {"policy.model.activation": nn.LeakyReLU(0.3), "max_env_step": 1e3, "env.stop_value": float("inf")}
    experiment = bind_experiment(pair(name, settings=settings))
    Path("saved.py").write_text(as_source(*experiment.as_pair()))
    again = bind_experiment("saved.py")
    assert again.as_pair() == experiment.as_pair()
    assert (again.policy.activation.negative_slope, again.run.max_env_step) == (0.3, 1000)


@pytest.mark.parametrize(
    "path", sorted([*ROOT.glob("configs/*.py"), *ROOT.glob("dizoo/**/*_config.py")]), ids=lambda p: p.stem
)
def test_shipped_configs_bind_without_a_warning_and_hold_a_budget(path, caplog):
    if path.stem.startswith("fetch_"):
        pytest.importorskip("gymnasium_robotics", reason="the `dev` extra leaves out `robotics`")
    Path("expert.npz").touch()
    given = load_pair(path)
    run = bind_experiment(given).run
    assert min(run.max_env_step, run.max_train_iter) <= 10_000_000
    assert not caplog.text


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == render(), "Run: python -m ding.cli.reference > docs/config.md"


@pytest.mark.parametrize("name", AGENTS)
def test_a_mixin_does_not_undo_the_keys_and_defaults_of_another(name):
    """Dataclasses let a base's inherited fields win over those that a later base declares."""
    section = POLICY_REGISTRY[name].Config
    for field in dataclasses.fields(section):
        owner = next(base for base in section.__mro__ if field.name in vars(base).get("__annotations__", {}))
        assert field is owner.__dataclass_fields__[field.name]
