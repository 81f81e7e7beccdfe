"""DQN with RND on DeepSea of size 20, which DQN alone never solves."""

main_config = dict(
    exp_name="runs/deepsea_dqn_rnd",
    max_env_step=160_000,
    env=dict(env_id="dizoo.toy:DeepSea-v0", env_kwargs=dict(size=20), collector_env_num=8, n_evaluator_episode=1),
    policy=dict(
        discount_factor=0.99,
        model=dict(encoder_hidden_size_list=[64], head_layer_num=0),
        learn=dict(update_per_collect=8, batch_size=64, learning_rate=1e-3, target_update_freq=20),
        collect=dict(n_sample=64),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(eps=dict(start=0.5, end=0.15, decay=2000), replay_buffer=dict(replay_buffer_size=64_000)),
    ),
    reward_model=dict(type="rnd", intrinsic_reward_weight=1.0),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="dqn"))
