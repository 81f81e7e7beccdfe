"""Policies that users write, or derive from ours."""

import re

import pytest
import torch

from ding.entry import serial_pipeline
from ding.model.adapters import PlainAdapter
from ding.utils import POLICY_REGISTRY, InputError
from tests.compat.models import Plain, model_for
from tests.helpers import ROOT, SMALL, built, mean_return, pair, play, toward

WARM_START = {"policy.warm_start": dict(updates=1000, data_path="expert.npz")}


def documented(name):
    """The class of that name in docs/extending.md, unregistered."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    (source,) = [block.partition("\nconfig = ")[0] for block in blocks if f"class {name}(" in block]
    exec(re.sub(r"@POLICY_REGISTRY.*\n", "", source), names := {"__name__": __name__})
    return names[name]


Minimal = documented("Bandit")


class Bandit(Minimal):
    """With what a warm start needs."""

    def build(self):
        super().build()
        self.actor_optimizer = self.optimizer

    def actor_output(self, features):
        return self.actor(features)


@pytest.fixture
def register(monkeypatch):
    return lambda base, **members: monkeypatch.setitem(POLICY_REGISTRY, "mine", type("Mine", (base,), members))


@pytest.mark.parametrize("policy", [Bandit, Minimal])
def test_a_users_policy_learns(policy, register):
    register(policy)
    assert mean_return(serial_pipeline(pair("mine", "Match-v0"), max_train_iter=40), "Match-v0", 20) == 1


def test_a_warm_start_fits_actor_output(register):
    register(Bandit)
    play("Line-v0", toward(-1), 10).save("expert.npz")
    assert mean_return(serial_pipeline(pair("mine", "Line-v0", WARM_START), max_env_step=0), "Line-v0") < -8


def test_without_actor_output_a_warm_start_is_refused_and_the_modes_still_act(register):
    register(Minimal)
    play("Line-v0", toward(-1), 2).save("expert.npz")
    with pytest.raises(InputError, match=r"policy\.warm_start\.updates is set, but Mine .* actor_output"):
        serial_pipeline(pair("mine", "Line-v0", WARM_START))
    assert set(built("mine", "Line-v0")[0].eval_mode.forward({0: torch.zeros(1)})[0]) == {"action"}


@pytest.mark.parametrize(("name", "continuous"), [("dqn", False), ("sac", True), ("ppo", True), ("r2d2", False)])
def test_a_subclass_under_another_name_trains_a_users_model_as_its_parent_does(name, continuous, register):
    register(POLICY_REGISTRY[name])
    states = []
    for kind, updates in ((name, 0), (name, 4), ("mine", 4)):
        torch.manual_seed(0)
        model = model_for(name, 2, 2, continuous)
        config = pair(kind, "Match-v0", SMALL[name], continuous=continuous)
        assert serial_pipeline(config, model=model, max_train_iter=updates).user_model is model
        states.append(torch.nn.utils.parameters_to_vector(model.parameters()))
    assert [torch.equal(state, states[-1]) for state in states[:2]] == [False, True]


def test_a_new_policy_takes_a_users_model_by_declaring_an_adapter(register):
    register(Minimal, model_adapters={"actor": PlainAdapter})
    torch.manual_seed(0)
    model = Plain(2, 2)
    policy = serial_pipeline(
        pair("mine", "Match-v0", {"policy.learn.learning_rate": 0.01}), model=model, max_train_iter=60
    )
    assert mean_return(policy, "Match-v0", 20) == 1
    torch.testing.assert_close(policy.eval_mode.state_dict()["model"], dict(model.state_dict()), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("adapters", "message"), [({}, "not supported for 'mine'"), ({"logits": PlainAdapter}, "'mine' lists 'logits'")]
)
def test_a_users_model_that_no_network_would_call_is_refused(adapters, message, register):
    register(Minimal, model_adapters=adapters)
    with pytest.raises(InputError, match=message):
        serial_pipeline(pair("mine"), model=Plain(2, 2))
