"""D4PG on Pendulum. Its atoms span the returns that gamma allows."""

from easydict import EasyDict

pendulum_d4pg_config = main_config = EasyDict(
    exp_name="pendulum_d4pg_seed0",
    max_env_step=24_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=50, stop_value=-150),
    policy=dict(
        model=dict(v_min=-600, v_max=0, n_atom=51),
        random_collect_size=1000,
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate_critic=2e-3,
            target_theta=0.01,
            discount_factor=0.98,
            learner=dict(hook=dict()),
        ),
        collect=dict(n_sample=8, noise_sigma=0.2),
        eval=dict(evaluator=dict(eval_freq=3000)),
        other=dict(replay_buffer=dict()),
    ),
)
pendulum_d4pg_create_config = create_config = EasyDict(env=dict(type="pendulum"), policy=dict(type="d4pg"))
