"""DQN on Pong. Needs the `atari` extra, and a GPU to finish in hours."""

from easydict import EasyDict

pong_dqn_config = main_config = EasyDict(
    exp_name="pong_dqn_seed0",
    max_env_step=3_000_000,
    env=dict(
        env_id="PongNoFrameskip-v4",
        frame_stack=4,
        collector_env_num=8,
        evaluator_env_num=4,
        n_evaluator_episode=4,
        stop_value=20,
    ),
    policy=dict(
        nstep=3,
        discount_factor=0.99,
        random_collect_size=10_000,
        model=dict(encoder_hidden_size_list=[128, 128, 512]),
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
            eps=dict(type="linear", start=1.0, end=0.02, decay=250_000), replay_buffer=dict(replay_buffer_size=100_000)
        ),
    ),
)
pong_dqn_create_config = create_config = EasyDict(
    env=dict(type="atari", import_names=["dizoo.atari.envs.atari_env"]),
    env_manager=dict(type="subprocess"),
    policy=dict(type="dqn"),
)
