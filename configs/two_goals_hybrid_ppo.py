"""PPO on an action that is a choice of direction and a speed. `kind="multi_discrete"` gives two choices instead."""

main_config = dict(
    exp_name="runs/two_goals_hybrid_ppo",
    max_env_step=80_000,
    env=dict(
        env_id="dizoo.toy:TwoGoalsByChoices-v0", env_kwargs=dict(kind="hybrid", goal="left"), collector_env_num=16
    ),
    policy=dict(
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False),
        # The reward is sparse. With less entropy, some seeds settle in a corner before they have found it.
        learn=dict(epoch_per_collect=6, batch_size=200, learning_rate=1e-3, entropy_weight=0.05),
        collect=dict(n_sample=800, discount_factor=0.95),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
