"""DQN on CarRacing. Needs the `box2d` extra, and a GPU to finish in hours."""

from easydict import EasyDict

carracing_dqn_config = main_config = EasyDict(
    exp_name="carracing_dqn_seed0",
    max_env_step=2_000_000,
    env=dict(
        collector_env_num=8,
        evaluator_env_num=4,
        n_evaluator_episode=4,
        stop_value=800,
    ),
    policy=dict(
        nstep=3,
        discount_factor=0.99,
        random_collect_size=5000,
        model=dict(encoder_hidden_size_list=[64, 64, 128]),
        learn=dict(
            update_per_collect=2,
            batch_size=32,
            learning_rate=1e-4,
            target_update_freq=500,
            grad_clip_value=10,
            learner=dict(hook=dict()),
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=25_000)),
        other=dict(
            eps=dict(type="linear", start=1.0, end=0.02, decay=100_000), replay_buffer=dict(replay_buffer_size=100_000)
        ),
    ),
)
carracing_dqn_create_config = create_config = EasyDict(
    env=dict(type="carracing", import_names=["dizoo.box2d.carracing.envs.carracing_env"]),
    env_manager=dict(type="subprocess"),
    policy=dict(type="dqn"),
)
