"""A user's code gives eager's weights: it is captured where a replay is exact, and else stays eager and says why."""

import copy
import cProfile
import itertools
import os
import random
import sys
import time
import types
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from ding.accel.flat import FlatAdam
from ding.accel.guarded import CHECK_AT_UPDATES
from ding.accel.runtime import AUTO_SWITCH_UPDATES, Runtime
from ding.entry import serial_pipeline
from ding.policy.value.dqn import DQNPolicy
from ding.utils import RunError
from ding.utils.seeding import seed_globals
from tests.helpers import built, pair, result, weights

pytestmark = pytest.mark.usefixtures("replayed")
CALLS, SCALE = 0, 1.0


class Net(nn.Module):
    """Two layers, with `trick(self, hidden)` between them."""

    tally, shared_scale = 0, 1.0

    def __init__(self, trick=lambda _, x: x, setup=None):
        super().__init__()
        self.first, self.last, self.trick = nn.Linear(3, 4), nn.Linear(4, 2), trick
        self.register_buffer("mean", torch.zeros(4))
        self.count, self.scale, self.seen, self.table = 0, 1.0, [], {"count": 0, "scale": 1.0}
        self.mu, self.array, self.ticks = torch.zeros(4), np.ones(4, "f4"), itertools.count()
        self.rng, self.generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
        self.options, self.stream = types.SimpleNamespace(scale=1.0), iter(range(10_000))
        self.norm, self.dropout, self.leaky = nn.BatchNorm1d(4), nn.Dropout(0.5), nn.LeakyReLU(0.1)
        if setup:
            setup(self)

    def forward(self, x):
        return self.last(self.trick(self, self.first(x)))


def train(executor, trick, setup=None, between=None, rounds=5):
    """Rounds of two updates across the switch of executors. Returns the model's state, the losses and the step."""
    global CALLS, SCALE
    seed_globals(0)
    CALLS, SCALE, Net.tally, Net.shared_scale = 0, 1.0, 0, 1.0
    net, runtime = Net(trick, setup), Runtime(executor=executor)
    net.clock, runtime.clock.train_iter = runtime.clock, AUTO_SWITCH_UPDATES - 2
    optimizer = FlatAdam(net.parameters(), 0.05)

    def update(batch):
        optimizer.step(loss := net(batch["x"]).square().mean())
        return {"loss": loss}

    step, losses = runtime.capture(update), []
    for index, batches in enumerate(torch.randn(rounds, 2, 8, 3)):
        if between:
            between(net, index)
        losses.append(step.scan({"x": batches})["loss"])
        runtime.clock.train_iter += 2
    return net.state_dict(), torch.cat(losses), step


def executor_that_matched_eager(*args, **kwargs):
    (*expected, _), (*found, step) = (train(executor, *args, **kwargs) for executor in ("eager", "auto"))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    return step.executor


def swallowing(_, x):
    with suppress(Exception):
        return x * x.abs().max().item()
    return x


def counting_attribute(net, x):
    net.count += 1
    return x / net.count


def counting_entry(net, x):
    net.table["count"] += 1
    return x / net.table["count"]


def counting_global(_, x):
    global CALLS
    CALLS += 1
    return x / CALLS


def counting_class(net, x):
    type(net).tally += 1
    return x / net.tally


def counting_new_attribute(net, x):
    net.fresh = getattr(net, "fresh", 0) + 1
    return x / net.fresh


def counting_computed_name(net, x):
    vars(net)["COUNT".lower()] += 1
    return x / vars(net)["COUNT".lower()]


def starting_late(net, x):
    net.count += 1
    return x if net.count < 9 else 2 * x


def with_counting_closure(net):
    calls = 0

    def trick(_, x):
        nonlocal calls
        calls += 1
        return x / calls

    net.trick = trick


def rebinding(name, net, x):
    setattr(net, name, 0.9 * getattr(net, name) + 0.1 * x.detach().mean(0))
    return x - getattr(net, name)


def assigning_data(net, x):
    net.mean.data = 0.9 * net.mean + 0.1 * x.detach().mean(0)
    return x - net.mean


def changing_array(net, x):
    net.array *= 0.9
    return x * torch.from_numpy(net.array.copy())


def with_counting_hook(net):
    net.first.register_forward_hook(lambda _, __, x: net.seen.append(1) or x / len(net.seen))


def with_escaping_gradient_hook(net):
    net.first.weight.register_hook(lambda gradient: torch.tensor(gradient.tolist()).clamp(-0.1, 0.1))


def with_counting_backward_hook(net):
    net.last.register_full_backward_hook(lambda _, gradients, __: (gradients[0] / (1 + next(net.ticks)),))


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.scale * gradient, None


class ClippedInNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return torch.from_numpy(gradient.numpy().clip(-0.01, 0.01))


VALUES, RANDOM = "values in Python", "draws random numbers"
UNSOUND = {
    "numpy": (lambda _, x: x + torch.from_numpy(np.clip(x.detach().cpu().numpy(), -1, 1)), VALUES),
    "asarray": (lambda _, x: x * float(np.abs(np.asarray(x.detach())).max()), VALUES),
    "tolist": (lambda _, x: x + torch.tensor(x.tolist()), VALUES),
    "tolist from C": (lambda _, x: x + torch.tensor([*map(torch.Tensor.tolist, x)]), VALUES),
    "list of tensors": (lambda _, x: x + torch.tensor([x.detach().mean()]), VALUES),
    "legacy constructor": (lambda _, x: x + torch.Tensor([x.detach().mean()]), VALUES),
    "item": (lambda _, x: x * x.max().item(), VALUES),
    "float": (lambda _, x: x * float(x.detach().max()), VALUES),
    "bool": (lambda _, x: x if x[0, 0] > 0 else -x, VALUES),
    "equal": (lambda _, x: x if torch.equal(x[0, 0], x[0, 0].abs()) else -x, VALUES),
    "allclose": (lambda _, x: x if torch.allclose(x[0, 0], x[0, 0].abs()) else -x, VALUES),
    "mask": (lambda _, x: x + x[x > 0].mean(), VALUES),
    "dlpack": (lambda _, x: x * float(np.from_dlpack(x.detach()).max()), VALUES),
    "data_ptr": (lambda _, x: x * bool(x.data_ptr()), VALUES),
    "text": (lambda _, x: x * str(x.detach()).count("-"), VALUES),
    "deepcopy": (lambda _, x: x + copy.deepcopy(x.detach()), VALUES),
    "swallowed": (swallowing, VALUES),
    "custom backward": (lambda _, x: ClippedInNumpy.apply(x), VALUES),
    "attribute": (counting_attribute, "changes Net.count"),
    "new attribute": (counting_new_attribute, "changes Net.fresh"),
    "computed name": (counting_computed_name, "changes Net.count"),
    "late schedule": (starting_late, "changes Net.count"),
    "list": (lambda net, x: net.seen.append(1) or x / len(net.seen), "changes Net.seen"),
    "dict": (counting_entry, "changes Net.table['count']"),
    "global": (counting_global, "changes the global CALLS"),
    "class attribute": (counting_class, "changes Net.tally"),
    "itertools": (lambda net, x: x / (1 + next(net.ticks)), "changes Net.ticks"),
    "iterator": (lambda net, x: x / (1 + next(net.stream)), "Net.stream, a range_iterator"),
    "rebound tensor": (partial(rebinding, "mu"), "changes Net.mu"),
    "rebound buffer": (partial(rebinding, "mean"), "changes Net.mean"),
    "data": (assigning_data, "assigns to a tensor's .data"),
    "array": (changing_array, "changes Net.array"),
    "np.random": (lambda _, x: x * np.random.rand(), RANDOM),
    "random": (lambda _, x: x * random.random(), "calls random.random"),
    "generator": (lambda net, x: x * net.rng.random(), "changes Net.rng"),
    "unseeded generator": (lambda _, x: x * (np.random.default_rng().random() < 2), "calls posix.urandom"),
    "torch generator": (lambda net, x: x * torch.rand(4, generator=net.generator), RANDOM),
    "dropout": (lambda net, x: net.dropout(x), RANDOM),
    "time": (lambda _, x: x * (time.time() > 0), "calls time.time"),
    "environment": (lambda _, x: x * float(os.environ.get("NO_SUCH_SCALE", 1)), "calls os."),
    "print": (lambda _, x: print(end="") or x, "calls builtins.print"),
    "clock": (lambda net, x: x if net.clock.train_iter < 105 else 2 * x, "reads the run's clock"),
}


@pytest.mark.parametrize(("trick", "reason"), UNSOUND.values(), ids=UNSOUND)
def test_what_a_replay_would_freeze_stays_eager_and_says_why(trick, reason, caplog):
    assert executor_that_matched_eager(trick) == "eager"
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        (with_counting_closure, "changes the variable calls"),
        (with_counting_hook, "changes Net.seen"),
        (with_escaping_gradient_hook, VALUES),
        (with_counting_backward_hook, "changes Net.ticks"),
    ],
)
def test_hooks_and_closures_are_watched_too(setup, reason, caplog):
    assert executor_that_matched_eager(lambda _, x: x, setup) == "eager"
    assert reason in caplog.text


def test_an_executor_that_was_asked_for_by_name_raises():
    with pytest.raises(RunError, match=r"policy.executor is 'native', which cannot run .*update: it changes Net.count"):
        train("native", counting_attribute)


def with_sound_hooks(net):
    net.first.register_forward_hook(lambda _, __, x: x.tanh())
    net.last.register_full_backward_hook(lambda _, gradients, __: (gradients[0] / 2,))
    net.first.weight.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))


def with_local_state(net, x):
    parts, box = [], types.SimpleNamespace(total=0)
    for layer in (net.leaky, net.norm):
        parts.append(layer(x))
        box.total += 1
    return sum(parts) / box.total


def averaging_data(net, x):
    net.mean.data.mul_(0.9).add_(0.1 * x.data.mean(0))
    return x - net.mean


SOUND = {
    "constants": (lambda net, x: x * net.scale * SCALE * np.sqrt(2) * torch.tensor([1.0, 2, 3, 4]), None),
    "array": (lambda net, x: x * torch.as_tensor(net.array), None),
    "buffer in place": (lambda net, x: x - net.mean.lerp_(x.detach().mean(0), 0.1), None),
    "data in place": (averaging_data, None),
    "batch norm": (lambda net, x: net.norm(x), None),
    "dropout in evaluation": (lambda net, x: net.dropout(x), nn.Module.eval),
    "custom function": (lambda net, x: Reversal.apply(x, net.scale), None),
    "hooks": (lambda _, x: x, with_sound_hooks),
    "local state": (with_local_state, None),
    "distribution": (lambda _, x: torch.distributions.Categorical(logits=x, validate_args=False).probs, None),
    "parametrisation": (lambda _, x: x, lambda net: nn.utils.parametrizations.weight_norm(net.last)),
}


@pytest.mark.parametrize(("trick", "setup"), SOUND.values(), ids=SOUND)
def test_sound_code_is_captured_once(trick, setup, replayed):
    def unrelated(net, index):
        net.note, net.seen = index, [index]

    assert executor_that_matched_eager(trick, setup, unrelated) == "replay"
    assert len(replayed) == 1


def reading_everything(net, x):
    scale = net.scale * net.table["scale"] * net.options.scale * net.shared_scale * SCALE
    return net.leaky(net.norm(x)) * scale * torch.from_numpy(net.array) + net.mu


CHANGES = {
    "attribute": lambda net: setattr(net, "scale", 0.5),
    "entry": lambda net: net.table.update(scale=0.5),
    "nested": lambda net: setattr(net.options, "scale", 0.5),
    "class attribute": lambda net: setattr(Net, "shared_scale", 0.5),
    "hiding a class attribute": lambda net: setattr(net, "shared_scale", 0.5),
    "global": lambda net: globals().update(SCALE=0.5),
    "array": lambda net: net.array.fill(0.5),
    "tensor": lambda net: setattr(net, "mu", torch.ones(4)),
    "data": lambda net: setattr(net.first.weight, "data", torch.ones(4, 3)),
    "torch's attribute": lambda net: setattr(net.leaky, "negative_slope", 0.5),
    "layer": lambda net: setattr(net, "leaky", nn.Tanh()),
    "mode": lambda net: net.norm.eval(),
    "frozen": lambda net: net.first.requires_grad_(False),
    "hook": lambda net: net.first.register_forward_hook(lambda _, __, x: 2 * x),
    "gradient hook": lambda net: net.first.bias.register_hook(torch.neg),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_between_calls_is_recorded_at_once(change, replayed):
    assert executor_that_matched_eager(reading_everything, None, lambda net, i: i == 3 and change(net)) == "replay"
    assert len(replayed) == 2


@pytest.mark.parametrize(
    ("change", "rounds", "name"),
    [
        (lambda net, index: setattr(net, "scale", 0.9**index), 6, "Net.scale"),
        (lambda net, index: setattr(net, "mu", torch.full((4,), index / 10)), 15, "Net.mu"),
    ],
)
def test_state_that_keeps_changing_ends_in_eager(change, rounds, name, caplog):
    assert executor_that_matched_eager(reading_everything, None, change, rounds) == "eager"
    assert f"{name} keeps changing" in caplog.text


def test_state_that_the_snapshot_cannot_see_is_caught_by_the_second_batch_or_a_later_check(caplog, monkeypatch):
    """An attribute of a library's module is such state."""
    for calls_before, updates in ((1, 0), (3, CHECK_AT_UPDATES[0])):
        runtime = Runtime(executor="auto")
        runtime.clock.train_iter = AUTO_SWITCH_UPDATES
        monkeypatch.setattr(np, "hidden", 1.0, raising=False)
        step = runtime.capture(lambda batch: {"y": batch["x"] * np.hidden})
        for _ in range(calls_before):
            step({"x": torch.ones(1)})
        assert step.executor == "replay"
        np.hidden = 2.0
        runtime.clock.train_iter += updates
        assert (step({"x": torch.ones(1)})["y"].item(), step.executor) == (2, "eager")
    assert caplog.text.count("two of its calls ran different ops") == 2


def test_a_step_that_raises_does_so_as_in_eager_and_a_profiler_keeps_running():
    with pytest.raises(ZeroDivisionError):
        train("native", lambda _, x: 1 / 0)
    assert sys.getprofile() is None
    with cProfile.Profile() as profile:
        train("native", lambda _, x: x, rounds=1)
        os.getppid()
    assert any("getppid" in str(entry.code) for entry in profile.getstats())


def test_our_own_steps_run_unguarded_but_a_subclass_or_a_users_activation_is_guarded():
    class Subclass(DQNPolicy):
        pass

    class Swish(nn.Module):
        def forward(self, x):
            return x * x.sigmoid()

    ours, _ = built("dqn", "CartPole-v1", {"policy.executor": "native"})
    activated, _ = built("dqn", "CartPole-v1", {"policy.executor": "native", "policy.model.activation": Swish()})
    kinds = []
    for policy in (ours, Subclass(ours.config, ours.spec, ours.runtime), activated):
        policy.act(np.zeros((2, 4), "f4"), explore=True)
        kinds += [type(runner).__name__ for runner in policy.act._decide._runners.values()]
    assert kinds == ["Replay", "GuardedRunner", "GuardedRunner"]


class Clipping(nn.Module):
    def __init__(self, in_numpy):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
        self.in_numpy = in_numpy

    def forward(self, obs):
        return self.layers(torch.from_numpy(np.clip(obs.cpu().numpy(), -5, 5)) if self.in_numpy else obs.clamp(-5, 5))


@pytest.mark.parametrize(("in_numpy", "executor"), [(True, "eager"), (False, "replay")])
def test_a_run_with_a_users_model_ends_with_eagers_weights_and_modes(in_numpy, executor):
    ends = []
    for name in ("eager", "auto"):
        settings = {"exp_name": name, "policy.executor": name, "policy.learn.update_per_collect": 30}
        policy = serial_pipeline(pair("dqn", "CartPole-v1", settings), model=Clipping(in_numpy), max_train_iter=210)
        modes = [module.training for module in policy.model.modules()]
        ends.append((weights(policy), policy.model.state_dict(), policy.target.state_dict(), modes))
    torch.testing.assert_close(*ends, atol=0, rtol=0)
    assert result("auto")["executor"] == executor


def test_a_resumed_step_gives_up_at_the_same_call_as_an_unbroken_one():
    def executors(resume_at):
        options, state, seen = types.SimpleNamespace(), None, []
        for index in range(6):
            if index in (0, resume_at):
                runtime = Runtime(executor="auto")
                runtime.clock.train_iter = AUTO_SWITCH_UPDATES
                step = runtime.capture(lambda batch: {"y": batch["x"] * options.scale})
                if state:
                    runtime.load_state_dict(state)
            options.scale = min(index, 3)
            step({"x": torch.ones(1)})
            state = runtime.state_dict()
            seen.append(step.executor)
        return seen

    assert [executors(index) for index in range(6)] == 6 * [3 * ["replay"] + 3 * ["eager"]]
