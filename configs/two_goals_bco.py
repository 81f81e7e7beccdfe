"""Cloning from observation. The demonstrations need no actions, and only they say which of two goals is meant."""

main_config = dict(
    exp_name="runs/two_goals_bco",
    max_env_step=2000,
    env=dict(env_id="dizoo.toy:TwoGoals-v0", collector_env_num=4),
    policy=dict(
        model=dict(actor_head_hidden_size=64),
        learn=dict(train_epoch=20),
        collect=dict(data_path="expert.npz", n_episode=12),
    ),
    bco=dict(alpha=0.6),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="bc"))
