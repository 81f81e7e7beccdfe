"""Users' callbacks: what they are told, what they may do, and what happens when they fail."""

import collections
from pathlib import Path

import numpy as np
import pytest
import torch

from ding import entry
from ding.entry import Callback, Trainer, serial_pipeline
from ding.utils import InputError, RunError
from tests.helpers import pair, play, result, toward, weights
from tests.llm.tiny import config as language_config
from tests.reward_model.helpers import section

SETTINGS = {
    "policy.learn.resume_training": True,
    "policy.eval.evaluator.eval_freq": 6,
    "policy.learn.learner.hook": dict(save_ckpt_after_iter=6, log_show_after_iter=6),
}
HOOKS = ("on_start", "on_round", "on_evaluation", "on_checkpoint", "on_log", "on_end")


def on(hook, action):
    return type("On", (Callback,), {hook: lambda _, *arguments: action(*arguments)})()


def test_a_callback_hears_of_everything_in_order():
    heard = []
    callbacks = [
        on("on_start", lambda trainer: heard.append(("start", trainer.env_step))),
        on("on_round", lambda _, metrics: heard.append(("round", metrics["train_iter"]))),
        on("on_evaluation", lambda _, metrics: heard.append(("evaluation", metrics["return"]))),
        on("on_checkpoint", lambda _, path: heard.append((path.name.partition(".")[0], path.is_file()))),
        on("on_end", lambda trainer: heard.append(("end", trainer.result == result()))),
    ]
    serial_pipeline(pair(settings=SETTINGS), max_train_iter=6, callbacks=callbacks)
    evaluated = [("evaluation", 3), ("ckpt_best", True)]
    rounds = [("round", 3), ("round", 6)]
    assert heard == [
        ("start", 0),
        *evaluated,
        ("iteration_0", True),
        *rounds,
        *evaluated,
        ("iteration_6", True),
        ("end", True),
    ]


def test_every_training_entry_takes_callbacks():
    play("Line-v0", toward(1), 3).save("expert.npz")
    config = pair("ppo_offpolicy", "Line-v0", {"reward_model": section("gail")})
    file = {"policy.collect.data_path": "expert.npz"}
    arguments = {
        "serial_pipeline_bco": (pair("bc", "Line-v0", file),),
        "serial_pipeline_offline": (pair("bc", "Line-v0", file),),
        "serial_pipeline_sqil": (pair("sql", "Line-v0", file),),
        **{f"serial_pipeline_{name}": (pair(name, "Line-v0", file),) for name in ("dqfd", "r2d3")},
        "serial_pipeline_bc": (pair("bc", "Line-v0"), 0, "expert.npz"),
        "serial_pipeline_dagger": (pair("bc", "Line-v0"), lambda _: 2),
        "serial_pipeline_gail": (config, None, 0, None, 1e10, 1e10, False),
        "serial_pipeline_llm": (language_config(),),
    }
    for name in filter(lambda name: name.startswith("serial"), entry.__all__):
        rounds = []
        stop = on("on_round", lambda trainer, metrics, rounds=rounds: (rounds.append(metrics), trainer.stop()))
        getattr(entry, name)(*arguments.get(name, (config,)), callbacks=[stop])
        assert [metrics["train_iter"] > 0 for metrics in rounds] == [True], name


@pytest.mark.parametrize("hook", HOOKS)
def test_a_callback_that_raises_loses_no_run(hook):
    def fail(trainer, *_):
        if hook == "on_start" or trainer.train_iter >= 6:
            raise FileNotFoundError("my plot")

    with pytest.raises(FileNotFoundError, match="my plot"):
        serial_pipeline(pair("dqn", "Line-v0", SETTINGS), max_train_iter=15, callbacks=[on(hook, fail)])
    resumed = serial_pipeline(pair("dqn", "Line-v0", SETTINGS), max_train_iter=15)
    assert result()["resumed_from"] == {"on_start": 0, "on_end": 15}.get(hook, 6)
    unbroken = serial_pipeline(pair("dqn", "Line-v0", {"exp_name": "unbroken"}), max_train_iter=15)
    assert torch.equal(weights(resumed), weights(unbroken))


def test_after_a_callback_has_raised_between_checkpoints_the_run_is_saved_and_the_trainer_goes_on():
    fail = on("on_round", lambda trainer, _: 1 / (trainer.train_iter - 3))
    with Trainer(pair("dqn", "Line-v0"), callbacks=[fail]) as trainer:
        with pytest.raises(ZeroDivisionError):
            trainer.run(max_train_iter=9)
        assert Path("run/ckpt/iteration_3.pth.tar").exists()
        policy = trainer.run(max_train_iter=9)
    assert torch.equal(weights(policy), weights(serial_pipeline(pair("dqn", "Line-v0"), max_train_iter=9)))


class Halving(Callback):
    """Halves the learning rate every other round."""

    rounds = np.int64(0)

    def on_round(self, trainer, metrics):
        self.rounds += 1
        if self.rounds % 2 == 0:
            trainer.set_learning_rate(trainer.learning_rates["optimizer"] / 2)

    def state_dict(self):
        return {"rounds": self.rounds}

    def load_state_dict(self, state):
        self.rounds = state["rounds"]


def test_a_callback_with_state_steers_a_resumed_run_as_it_does_an_unbroken_one():
    for updates in (9, 21):
        resumed = serial_pipeline(pair("dqn", "Line-v0", SETTINGS), max_train_iter=updates, callbacks=[Halving()])
    steered, plain = (
        serial_pipeline(pair("dqn", "Line-v0"), max_train_iter=21, callbacks=given) for given in ([Halving()], [])
    )
    assert torch.equal(weights(resumed), weights(steered))
    assert not torch.equal(weights(resumed), weights(plain))


def test_a_state_that_is_more_than_plain_data_is_an_error_and_leaves_a_checkpoint_that_opens():
    odd = on("state_dict", lambda: {"recent": collections.deque([Path()])})
    with pytest.raises(RunError, match="The state_dict of the callback On cannot be saved"):
        serial_pipeline(pair("dqn", "Line-v0", SETTINGS), max_train_iter=3, callbacks=[odd])
    serial_pipeline(pair("dqn", "Line-v0", SETTINGS), max_train_iter=3)
    assert "Resumed from" in Path("run/log/run.txt").read_text()


def test_a_callback_may_save_and_evaluate_but_not_step():
    callbacks = [
        on("on_checkpoint", lambda trainer, _: trainer.save()),
        on("on_evaluation", lambda trainer, _: trainer.evaluate()),
        on("on_round", lambda trainer, _: trainer.step()),
    ]
    with pytest.raises(RunError, match=r"cannot call trainer.step\(\)"):
        serial_pipeline(pair(), callbacks=callbacks)
    assert Path("run/ckpt/iteration_3.pth.tar").exists()


def test_what_is_no_callback_is_refused_before_anything_is_written():
    with pytest.raises(InputError, match=r"instances of ding.entry.Callback, and <class.*Halving"):
        serial_pipeline(pair(), callbacks=[Halving])
    assert not Path("run").exists()
