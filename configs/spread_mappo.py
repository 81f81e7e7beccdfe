"""MAPPO on simple_spread, where three agents must cover three landmarks. It needs the `teams` extra."""

main_config = dict(
    exp_name="runs/spread_mappo",
    max_env_step=800_000,
    env=dict(env_id="mpe/simple_spread_v4", collector_env_num=32, n_evaluator_episode=32),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(
            encoder_hidden_size_list=[64, 64], actor_head_layer_num=0, critic_head_layer_num=0, activation="tanh"
        ),
        learn=dict(
            epoch_per_collect=8,
            batch_size=200,
            learning_rate=2e-3,
            entropy_weight=0.01,
            lr_scheduler=dict(epoch_num=500, min_lr_lambda=0.05),
        ),
        collect=dict(n_sample=1600, discount_factor=0.85, gae_lambda=0.7),
        eval=dict(evaluator=dict(eval_freq=3200)),
    ),
)
create_config = dict(env=dict(type="pettingzoo"), policy=dict(type="ppo"))
