"""SAC on Pendulum, in the env's own torques of [-2, 2]."""

from easydict import EasyDict

pendulum_sac_config = main_config = EasyDict(
    exp_name="pendulum_sac_seed0",
    max_env_step=16_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=50, act_scale=False, stop_value=-150),
    policy=dict(
        random_collect_size=1000,
        model=dict(obs_shape=3, action_shape=1, actor_head_hidden_size=128, critic_head_hidden_size=128),
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate_q=2e-3,
            learning_rate_policy=2e-3,
            learning_rate_alpha=1e-3,
            target_theta=0.01,
            discount_factor=0.98,
            learner=dict(hook=dict()),
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=3000)),
        other=dict(replay_buffer=dict(replay_buffer_size=100_000)),
    ),
)
pendulum_sac_create_config = create_config = EasyDict(
    env=dict(type="pendulum", import_names=["dizoo.classic_control.pendulum.envs.pendulum_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="sac"),
)
