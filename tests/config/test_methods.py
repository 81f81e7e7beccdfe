import pytest

from ding.builder.experiment import bind_experiment
from ding.utils import InputError
from tests.helpers import pair

TREX = dict(min_snippet_length=5, checkpoint_max=500, expert_model_path="expert", data_path="data")
GUIDED_COST = dict(input_size=3, continuous=False, update_per_collect=20, data_path="data")


def test_a_method_that_ding_lacks_is_refused_by_name_and_its_policy_can_still_be_used():
    config = pair("sac", settings={"world_model.train_freq": 100})
    with pytest.raises(InputError, match="model-based RL, which ding does not have"):
        bind_experiment(config, demos_exist=False)
    assert bind_experiment(config, with_reward_model=False).create.policy_type == "sac"


def test_the_two_sections_of_ngu_are_one_reward_model():
    lifelong, episodic = dict(type="rnd-ngu", learning_rate=0.1), dict(type="episodic", batch_size=4)
    config = pair("ngu", settings={"rnd_reward_model": lifelong, "episodic_reward_model": episodic})
    ((_, kind, section),) = bind_experiment(config).rewards
    assert (kind, section.learning_rate, section.batch_size) == ("ngu", 0.1, 4)
    config[0]["rnd_reward_model"]["batch_size"] = 8
    with pytest.raises(InputError, match="differ in batch_size"):
        bind_experiment(config)


def test_a_sections_keys_tell_its_type_unless_it_names_one():
    sections = [
        dict(expert_model_path="expert"),
        TREX,
        TREX | dict(eps_list=[0, 1]),
        GUIDED_COST,
        dict(type="pwil", expert_model_path="expert", data_path="data"),
    ]
    bound = [bind_experiment(pair(settings={"reward_model": section}), demos_exist=False) for section in sections]
    assert [experiment.rewards[0].kind for experiment in bound] == ["gail", "trex", "drex", "guided_cost", "pwil"]


def test_di_engines_names_for_a_datasets_share_and_for_pretraining():
    main, create = pair("dqfd")
    main["policy"] = dict(collect=dict(pho=0.125), learn=dict(per_train_iter_k=7))
    config = bind_experiment((main, create)).policy
    assert (config.dataset_share, config.pretraining) == (0.125, 7)
