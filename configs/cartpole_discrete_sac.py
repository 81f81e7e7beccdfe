"""Discrete SAC on CartPole."""

main_config = dict(
    exp_name="runs/cartpole_discrete_sac",
    max_env_step=40_000,
    env=dict(env_id="CartPole-v1", collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        random_collect_size=1000,
        obs_norm=True,
        nstep=3,
        learn=dict(update_per_collect=4, batch_size=128, learning_rate=1e-3, target_theta=0.01, discount_factor=0.98),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="discrete_sac"))
