"""DQN on Acrobot."""

from easydict import EasyDict

acrobot_dqn_config = main_config = EasyDict(
    exp_name="acrobot_dqn_seed0",
    max_env_step=200_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=50, stop_value=-85),
    policy=dict(
        nstep=5,
        discount_factor=0.99,
        model=dict(encoder_hidden_size_list=[256, 256]),
        learn=dict(
            update_per_collect=2, batch_size=128, learning_rate=5e-4, target_update_freq=200, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2500)),
        other=dict(eps=dict(start=1.0, end=0.05, decay=8000), replay_buffer=dict(replay_buffer_size=50_000)),
    ),
)
acrobot_dqn_create_config = create_config = EasyDict(
    env=dict(type="acrobot", import_names=["dizoo.classic_control.acrobot.envs.acrobot_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="dqn"),
)
