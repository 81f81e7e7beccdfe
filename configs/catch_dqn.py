"""DQN on Catch, from pixels alone."""

main_config = dict(
    exp_name="runs/catch_dqn",
    max_env_step=16_000,
    env=dict(env_id="dizoo.toy:Catch-v0", collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=50),
    policy=dict(
        nstep=3,
        discount_factor=0.9,
        model=dict(encoder_hidden_size_list=[16, 16, 16, 64]),
        learn=dict(update_per_collect=2, batch_size=32, learning_rate=1e-3, target_update_freq=100),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(eps=dict(decay=2000, end=0.1)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="dqn"))
