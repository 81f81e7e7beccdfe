"""TD3 on Pendulum."""

main_config = dict(
    exp_name="runs/pendulum_td3",
    max_env_step=20_000,
    env=dict(env_id="Pendulum-v1", collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=20),
    policy=dict(
        random_collect_size=2000,
        nstep=3,
        learn=dict(update_per_collect=8, batch_size=128, discount_factor=0.98, target_theta=0.01),
        collect=dict(n_sample=8, noise_sigma=0.2),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="td3"))
