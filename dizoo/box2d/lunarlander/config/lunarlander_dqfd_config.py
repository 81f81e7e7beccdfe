"""DQfD on LunarLander. Set `policy.collect.data_path` to a file of demonstrations. Needs the `box2d` extra."""

from easydict import EasyDict

lunarlander_dqfd_config = main_config = EasyDict(
    exp_name="lunarlander_dqfd_seed0",
    max_env_step=500_000,
    env=dict(collector_env_num=8, evaluator_env_num=8, n_evaluator_episode=32, stop_value=220),
    policy=dict(
        nstep=3,
        discount_factor=0.99,
        model=dict(encoder_hidden_size_list=[512, 64]),
        learn=dict(update_per_collect=4, batch_size=64, learner=dict(hook=dict())),
        collect=dict(n_sample=16),
        eval=dict(evaluator=dict(eval_freq=10_000)),
        other=dict(replay_buffer=dict(replay_buffer_size=100_000), eps=dict(end=0.05, decay=30_000)),
    ),
)
lunarlander_dqfd_create_config = create_config = EasyDict(env=dict(type="lunarlander"), policy=dict(type="dqfd"))
