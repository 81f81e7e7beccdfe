"""DQfD on CartPole. Set `policy.collect.data_path` to a file of demonstrations."""

from easydict import EasyDict

cartpole_dqfd_config = main_config = EasyDict(
    exp_name="cartpole_dqfd_seed0",
    max_env_step=100_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        nstep=3,
        discount_factor=0.97,
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(update_per_collect=8, batch_size=64, learner=dict(hook=dict())),
        collect=dict(n_sample=16),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(eps=dict(), replay_buffer=dict(replay_buffer_size=100_000)),
    ),
)
cartpole_dqfd_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="dqfd"))
