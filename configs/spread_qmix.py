"""QMIX on simple_spread. `policy.model.mixer=False` makes it VDN. It needs the `teams` extra."""

main_config = dict(
    exp_name="runs/spread_qmix",
    max_env_step=320_000,
    env=dict(env_id="mpe/simple_spread_v4", collector_env_num=32, n_evaluator_episode=32),
    policy=dict(
        obs_norm=True,
        nstep=5,
        random_collect_size=2000,
        model=dict(hidden_size_list=[128, 128], head_layer_num=0, mixer_hidden_size=32),
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate=2e-3,
            lr_decay_updates=40_000,
            discount_factor=0.8,
            target_update_theta=0.01,
        ),
        collect=dict(n_sample=64),
        eval=dict(evaluator=dict(eval_freq=4000)),
        other=dict(eps=dict(type="linear", decay=50_000), replay_buffer=dict(replay_buffer_size=200_000)),
    ),
)
create_config = dict(env=dict(type="pettingzoo"), policy=dict(type="qmix"))
