"""MAPPO on simple_speaker_listener, where one agent sees the goal and another can move. It needs the `teams` extra."""

main_config = dict(
    exp_name="runs/speaker_listener_mappo",
    max_env_step=320_000,
    env=dict(env_id="mpe/simple_speaker_listener_v4", collector_env_num=32, n_evaluator_episode=32),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(
            encoder_hidden_size_list=[64, 64], actor_head_layer_num=0, critic_head_layer_num=0, activation="tanh"
        ),
        learn=dict(
            epoch_per_collect=8,
            batch_size=100,
            learning_rate=2e-3,
            entropy_weight=0.03,  # else the speaker soon has one word for two goals
            lr_scheduler=dict(epoch_num=400, min_lr_lambda=0.05),
        ),
        collect=dict(n_sample=800, discount_factor=0.9, gae_lambda=0.8),
        eval=dict(evaluator=dict(eval_freq=2560)),
    ),
)
create_config = dict(env=dict(type="pettingzoo"), policy=dict(type="ppo"))
