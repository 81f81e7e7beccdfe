import pytest

from ding.builder.experiment import bind_experiment
from ding.utils import REWARD_MODEL_REGISTRY, InputError
from tests.helpers import pair

TREX = dict(min_snippet_length=5, checkpoint_max=500, expert_model_path="expert", data_path="data")
GUIDED_COST = dict(input_size=3, continuous=False, update_per_collect=20)


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("dqn", {"reward_model": TREX}, "reward_model.min_snippet_length .* T-REX"),
        ("dqn", {"reward_model": TREX | dict(type="trex")}, "reward_model.type='trex' .* T-REX"),
        ("dqn", {"reward_model": TREX | dict(eps_list=[0, 0.5, 1])}, "reward_model.eps_list .* D-REX"),
        ("ppo", {"reward_model": GUIDED_COST, "policy.collect.model_path": "expert.pth"}, "guided cost"),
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


def test_gail_needs_no_type_and_a_named_type_decides(monkeypatch):
    monkeypatch.setitem(REWARD_MODEL_REGISTRY, "trex", REWARD_MODEL_REGISTRY["red"])  # as if the user had written it
    sections = [dict(expert_model_path="expert"), TREX | dict(type="pwil"), TREX | dict(type="trex")]
    bound = [bind_experiment(pair(settings={"reward_model": section}), demos_exist=False) for section in sections]
    assert [experiment.rewards[0].kind for experiment in bound] == ["gail", "pwil", "trex"]
