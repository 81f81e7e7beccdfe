"""DQN with hindsight replay, on flipping 15 bits. DQN alone never solves it."""

main_config = dict(
    exp_name="runs/bitflip_dqn_her",
    max_env_step=80_000,
    env=dict(env_id="dizoo.toy:BitFlip-v0", collector_env_num=16, evaluator_env_num=20, n_evaluator_episode=20),
    policy=dict(
        obs_norm=True,
        discount_factor=0.8,
        model=dict(encoder_hidden_size_list=[128], head_layer_num=0),
        learn=dict(update_per_collect=8, batch_size=128, target_update_freq=100),
        collect=dict(n_sample=64),
        eval=dict(evaluator=dict(eval_freq=2000)),
        other=dict(her=dict(her_strategy="future"), replay_buffer=dict(replay_buffer_size=50_000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="dqn"))
