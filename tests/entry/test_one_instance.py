"""A simulator of which only one can be open at a time."""

import gymnasium as gym
import pytest

from ding import entry
from ding.entry import Trainer, load_policy, serial_pipeline
from ding.utils import RunError
from tests.helpers import pair, result
from tests.reward_model.helpers import section
from tests.toy_envs import Counter


class Licensed(Counter):
    is_open = False

    def __init__(self, **options):
        if Licensed.is_open:
            raise RuntimeError("the licence is in use")
        super().__init__(**options)
        Licensed.is_open = True

    def close(self):
        Licensed.is_open = False


gym.register("Licensed-v0", Licensed)
ALONE = {"env.collector_env_num": 1, "env.evaluator_env_num": 0}


def test_a_second_instance_that_fails_points_to_the_keys():
    with pytest.raises(RunError, match=r"licence is in use.*env.collector_env_num=1 and env.evaluator_env_num=0"):
        serial_pipeline(pair("dqn", "Licensed-v0", {"env.collector_env_num": 1}))


def test_it_trains_with_a_reward_model_is_judged_by_its_training_episodes_and_can_be_evaluated_afterwards():
    settings = {"reward_model": section("rnd"), "policy.eval.evaluator.eval_freq": 6, "env.stop_value": 6}
    serial_pipeline(pair("dqn", "Licensed-v0", ALONE | settings, reward=2.0))
    assert result().items() >= dict(stop=True, train_iter=3, eval_value=6, eval_value_raw=[6] * 10).items()
    assert entry.eval(load_path="run/ckpt/ckpt_best.pth.tar") == 6


def test_a_run_that_ends_before_any_episode_does_has_no_return_but_keeps_its_policy():
    with Trainer(pair("dqn", "Licensed-v0", ALONE, length=1000)) as trainer:
        trainer.step()
        assert trainer.evaluate() == {}
    assert result()["eval_value"] is None
    assert load_policy("run").runtime.clock.train_iter == 3
