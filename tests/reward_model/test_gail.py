import pytest
import torch

from ding.entry import serial_pipeline_reward_model
from tests.helpers import at_random, built, mean_return, pair, play, policy_cases, toward, weights

GAIL = {"reward_model": dict(type="gail", expert_data_path="expert.npz", update_per_collect=5, target_new_data_count=1)}


@pytest.mark.parametrize(("name", "continuous"), policy_cases())
def test_the_demonstrations_steer_the_policy_and_the_env_reward_does_not(name, continuous):
    def train(side, scale):
        play("TwoGoals-v0", toward(side), 5, continuous=continuous).save("expert.npz")
        config = pair(name, "TwoGoals-v0", GAIL, continuous=continuous, reward_scale=scale)
        return weights(serial_pipeline_reward_model(config, max_train_iter=10))

    assert torch.equal(train(1, 0), train(1, -50))
    assert not torch.equal(train(1, 0), train(-1, 0))


@pytest.mark.parametrize("side", [-1, 1])
def test_it_goes_where_the_demonstrations_went(side):
    play("TwoGoals-v0", toward(side), 10).save("expert.npz")
    policy = serial_pipeline_reward_model(pair("dqn", "TwoGoals-v0", GAIL, reward_scale=0), max_train_iter=200)
    assert side * mean_return(policy, "TwoGoals-v0") > 8


def test_the_discriminator_trains_alike_on_eager_and_onnx():
    play("TwoGoals-v0", toward(1), 5).save("expert.npz")
    agent = play("TwoGoals-v0", at_random, 6)
    rows = {"obs": torch.from_numpy(agent.obs[:64]), "action": torch.from_numpy(agent.action[:64])}
    scores = []
    for executor in ("eager", "onnx"):
        _, model = built("dqn", "TwoGoals-v0", {**GAIL, "policy.executor": executor})
        for _ in range(4):
            model.observe({"first": agent.terminated})
            model.train(lambda count: {name: torch.cat([column] * (count // 64)) for name, column in rows.items()})
        scores.append(model.score(rows))
    torch.testing.assert_close(*scores, atol=1e-4, rtol=1e-4)
