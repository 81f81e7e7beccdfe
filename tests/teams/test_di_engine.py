"""DI-engine's keys for teams mean what they mean there."""

import pettingzoo
import pytest

from ding.builder.experiment import bind_experiment
from ding.builder.learners import build_learners
from ding.config.files import set_key
from ding.entry import serial_pipeline
from ding.utils import InputError


def theirs(kind, settings):
    env = dict(env_family="mpe", env_id="simple_spread_v2", n_agent=2, n_landmark=2, max_cycles=6, collector_env_num=2)
    main = dict(exp_name="run", env=env | dict(agent_obs_only=False, continuous_actions=False), policy=dict(cuda=False))
    for key, value in settings.items():
        set_key(main, key, value)
    imports = ["dizoo.petting_zoo.envs.petting_zoo_simple_spread_env"]
    return main, dict(env=dict(type="petting_zoo", import_names=imports), policy=dict(type=kind))


SHAPES = dict(agent_num=2, global_obs_shape=16, action_shape=5)
MAPPO = {"policy.multi_agent": True, "policy.model": SHAPES | dict(agent_obs_shape=12), "policy.collect.n_sample": 12}


def test_every_agent_is_paid_the_sum():
    env, plain = (
        bind_experiment(theirs("ppo", MAPPO)).env.make(),
        pettingzoo.make("parallel", "mpe/simple_spread_v4", N=2),
    )
    for each in (env, plain):
        each.reset(seed=0)
    _, reward, _, _, info = env.step(actions := {"agent_0": 1, "agent_1": 2})
    assert (reward, info) == (pytest.approx(sum(plain.step(actions)[1].values())), {})


@pytest.mark.parametrize(("is_local", "keys"), [(False, ["own", "team"]), (True, ["own"])])
def test_mappo_has_its_networks(is_local, keys):
    settings = MAPPO | {"env.agent_obs_only": is_local, "env.continuous_actions": True, "env.act_scale": True}
    settings |= {"policy.model": MAPPO["policy.model"] | dict(action_space="continuous"), "policy.executor": "eager"}
    (member,) = serial_pipeline(theirs("ppo", settings), max_train_iter=1).members.values()
    layers = [*member.network.encoder, *member.network.actor_head]
    assert [layer.out_features for layer in layers if hasattr(layer, "weight")] == [256, 256, 256, 5]
    assert list(member.spec.observation_space) == keys


def test_qmix_counts_sequences():
    settings = {
        "policy.model": SHAPES | dict(obs_shape=12, hidden_size_list=[8, 4], mixer=False),
        "policy.agent_num": 2,
    }
    settings |= {"policy.collect": dict(n_sample=6, unroll_len=4), "policy.other.replay_buffer.replay_buffer_size": 50}
    policy = build_learners(experiment := bind_experiment(theirs("qmix", settings)), 0).policy
    plan = policy.replay_plan(experiment.round_length, False)
    assert (2 * experiment.round_length, plan.capacity, plan.trained, plan.windows) == (24, 200, 4, 20 * 32)
    assert (policy.mixer, policy.config.double_q, policy.carrier is None) == (None, False, False)


def test_smac_is_refused_with_the_reason():
    create = dict(env=dict(type="smac", import_names=["dizoo.smac.envs.smac_env"]), policy=dict(type="qmix"))
    with pytest.raises(InputError, match="needs the game StarCraft II"):
        bind_experiment((dict(env=dict(map_name="3s5z")), create))
