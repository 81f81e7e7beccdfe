"""TD3 on Pendulum."""

from easydict import EasyDict

pendulum_td3_config = main_config = EasyDict(
    exp_name="pendulum_td3_seed0",
    max_env_step=24_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=50, stop_value=-150),
    policy=dict(
        random_collect_size=1000,
        model=dict(),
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
pendulum_td3_create_config = create_config = EasyDict(env=dict(type="pendulum"), policy=dict(type="td3"))
