"""DQN on CartPole."""

from easydict import EasyDict

cartpole_dqn_config = main_config = EasyDict(
    exp_name="cartpole_dqn_seed0",
    max_env_step=100_000,
    env=dict(collector_env_num=8, evaluator_env_num=5, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        nstep=3,
        discount_factor=0.97,
        model=dict(obs_shape=4, action_shape=2, encoder_hidden_size_list=[128, 128, 64], dueling=True),
        learn=dict(
            update_per_collect=5, batch_size=64, learning_rate=1e-3, target_update_freq=100, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(
            eps=dict(type="exp", start=0.95, end=0.1, decay=10_000),
            replay_buffer=dict(replay_buffer_size=100_000),
        ),
    ),
)
cartpole_dqn_create_config = create_config = EasyDict(
    env=dict(type="cartpole", import_names=["dizoo.classic_control.cartpole.envs.cartpole_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="dqn"),
)
