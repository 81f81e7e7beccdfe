import pytest

from ding.builder.experiment import bind_experiment
from ding.utils import InputError
from tests.helpers import pair

TREX = dict(min_snippet_length=5, checkpoint_max=500, expert_model_path="expert", data_path="data")
GUIDED_COST = dict(input_size=3, continuous=False, update_per_collect=20, data_path="data")


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("bc", {"bco.learn.idm_batch_size": 32, "policy.collect.data_path": "expert.pkl"}, "bco .* BCO"),
        ("r2d2", {"episodic_reward_model.nstep": 5}, "NGU"),
        ("dqn", {"policy.other.her.her_strategy": "future"}, "policy.other.her .* hindsight"),
        ("sac", {"world_model.train_freq": 100}, "model-based"),
    ],
)
def test_a_method_that_ding_lacks_is_refused_by_name_and_its_policy_can_still_be_used(policy, settings, message):
    config = pair(policy, settings=settings)
    with pytest.raises(InputError, match=f"{message}.* which ding does not have"):
        bind_experiment(config, demos_exist=False)
    assert bind_experiment(config, with_reward_model=False).create.policy_type == policy


def test_a_sections_keys_tell_its_type_unless_it_names_one():
    sections = [
        dict(expert_model_path="expert"),
        TREX,
        TREX | dict(eps_list=[0, 1]),
        GUIDED_COST,
        TREX | dict(type="pwil"),
    ]
    bound = [bind_experiment(pair(settings={"reward_model": section}), demos_exist=False) for section in sections]
    assert [experiment.rewards[0].kind for experiment in bound] == ["gail", "trex", "drex", "guided_cost", "pwil"]
