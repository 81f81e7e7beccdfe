"""A model that is changed while it trains: the run goes on from the change, as an eager one does, or raises."""

import dataclasses

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ding.entry import Callback, Trainer, serial_pipeline
from ding.utils import RunError
from tests.compat.models import model_for
from tests.helpers import mainly, pair, play, toward, weights


class Once(Callback):
    def __init__(self, change, at_round=3):
        self.change, self.left = change, at_round

    def on_round(self, trainer, metrics):
        self.left -= 1
        if not self.left:
            self.change(trainer.policy)


def trained(executor, *callbacks, name="ppo", **options):
    config = pair(name, "Line-v0", {"policy.executor": executor})
    return serial_pipeline(config, max_env_step=6 * 32, callbacks=callbacks, **options)


def halve_in_place(policy):
    for weight in policy.model.parameters():
        weight.data.mul_(0.5)


def halve_by_data(policy):
    for weight in policy.model.parameters():
        weight.data = weight.data * 0.5


def halve_by_vector(policy):
    vector_to_parameters(parameters_to_vector(policy.model.parameters()) * 0.5, policy.model.parameters())


def halve_by_assigning(policy):
    halves = {name: 0.5 * weight.detach() for name, weight in policy.model.named_parameters()}
    policy.model.load_state_dict(policy.model.state_dict() | halves, assign=True)


@pytest.mark.parametrize("executor", ["eager", "native"])
@pytest.mark.parametrize("halve", [halve_by_data, halve_by_vector, halve_by_assigning])
@pytest.mark.parametrize(("name", "own_model"), mainly([("ppo", False), ("dqn", False), ("dqn", True)], ("ppo", False)))
def test_weights_in_other_memory_train_on_as_those_changed_in_place_do(executor, halve, name, own_model):
    def run(change):
        torch.manual_seed(0)
        return trained(executor, Once(change), name=name, model=model_for(name, 1, 3, False) if own_model else None)

    expected, found = run(halve_in_place), run(halve)
    torch.testing.assert_close(weights(found), weights(expected), atol=1e-5, rtol=0)
    assert found.executor == executor


def first_layer(policy):
    return next(module for module in policy.model.modules() if isinstance(module, nn.Linear))


def replace_activation(policy):
    owner = next(module for module in policy.model.modules() if isinstance(module, nn.Sequential))
    owner[1] = nn.Tanh()


CHANGES = {
    "freezing": lambda policy: first_layer(policy).requires_grad_(False),
    "a hook": lambda policy: first_layer(policy).register_forward_hook(lambda _, __, output: -output),
    "a gradient hook": lambda policy: first_layer(policy).weight.register_hook(torch.neg),
    "another layer": replace_activation,
    "a setting": lambda policy: object.__setattr__(policy.config, "entropy_weight", 5.0),
    "another config": lambda policy: setattr(policy, "config", dataclasses.replace(policy.config, entropy_weight=5.0)),
}


@pytest.mark.parametrize("change", mainly(CHANGES, "freezing", "a hook", "another config"))
def test_a_change_after_capture_counts_as_in_an_eager_run(change):
    eager, captured = (weights(trained(executor, Once(CHANGES[change]))) for executor in ("eager", "native"))
    assert (captured - eager).norm() < 0.02 * (weights(trained("eager")) - eager).norm()


def test_a_setting_that_keeps_changing_turns_the_update_eager(monkeypatch):
    class Schedule(Callback):
        def on_round(self, trainer, metrics):
            object.__setattr__(trainer.policy.config, "entropy_weight", trainer.env_step / 100)

    monkeypatch.setattr("ding.accel.runtime.AUTO_SWITCH_UPDATES", 0)
    policy = trained("auto", Schedule())
    assert policy.executor == "eager"
    torch.testing.assert_close(weights(policy), weights(trained("eager", Schedule())), atol=1e-4, rtol=0)


def test_a_change_between_steps_counts_for_a_reward_model_too():
    play("Line-v0", toward(1), 3).save("expert.npz")
    reward = dict(type="gail", expert_data_path="expert.npz", update_per_collect=2, target_new_data_count=1)
    with Trainer(pair("dqn", "Line-v0", {"policy.executor": "native", "reward_model": reward})) as trainer:
        trainer.step()
        first, *_, last = trainer.reward_model.network
        first.requires_grad_(False)
        last.weight = nn.Parameter(torch.zeros_like(last.weight))
        frozen = first.weight.clone()
        trainer.step()
        assert torch.equal(first.weight, frozen)
        assert 0 < last.weight.abs().max() < 0.02


def test_a_layer_that_was_frozen_at_the_start_cannot_be_unfrozen_but_one_frozen_since_can():
    next((model := model_for("dqn", 1, 3, False)).parameters()).requires_grad_(False)
    with pytest.raises(RunError, match="was frozen when the run was built"):
        trained("eager", Once(lambda _: model.requires_grad_(True)), name="dqn", model=model)
    with Trainer(pair("dqn", "Line-v0", {"policy.executor": "native"})) as trainer:
        layer = first_layer(trainer.policy)
        first = layer.weight.clone()
        for is_trained in (False, True):
            layer.requires_grad_(is_trained)
            trainer.step()
            assert torch.equal(layer.weight, first) != is_trained


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda policy: policy.model.add_module("extra", nn.Linear(1, 1)), "model.extra.bias was added or removed"),
        (lambda policy: setattr(first_layer(policy).bias, "data", torch.ones(1)), "another shape, dtype or device"),
    ],
)
def test_a_change_that_no_optimiser_could_follow_is_an_error(change, message):
    with pytest.raises(RunError, match=message):
        trained("eager", Once(change))
