"""SAC on Ant, with the settings of its paper. Needs the `mujoco` extra."""

from easydict import EasyDict

ant_sac_config = main_config = EasyDict(
    exp_name="ant_sac_seed0",
    max_env_step=1_000_000,
    env=dict(
        env_id="Ant-v4",
        collector_env_num=8,
        evaluator_env_num=5,
        n_evaluator_episode=10,
        stop_value=6000,
        env_kwargs=dict(use_contact_forces=True),
    ),
    policy=dict(
        random_collect_size=10_000,
        model=dict(actor_head_hidden_size=256, critic_head_hidden_size=256),
        learn=dict(update_per_collect=8, learner=dict(hook=dict())),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=20_000)),
        other=dict(replay_buffer=dict()),
    ),
)
ant_sac_create_config = create_config = EasyDict(env=dict(type="mujoco"), policy=dict(type="sac"))
