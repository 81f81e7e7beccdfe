"""DQN on Taxi, whose `info["action_mask"]` says which actions are legal. No key is needed for that."""

main_config = dict(
    exp_name="runs/taxi_dqn",
    max_env_step=80_000,
    env=dict(env_id="Taxi-v4", collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        discount_factor=0.95,
        model=dict(encoder_hidden_size_list=[32], head_layer_num=0),
        learn=dict(update_per_collect=8, batch_size=64, learning_rate=3e-3),
        collect=dict(n_sample=32),
        eval=dict(evaluator=dict(eval_freq=5000)),
        other=dict(eps=dict(decay=20_000), replay_buffer=dict(replay_buffer_size=80_000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="dqn"))
