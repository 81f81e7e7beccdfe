"""SAC on BipedalWalker. Needs the `box2d` extra."""

from easydict import EasyDict

bipedalwalker_sac_config = main_config = EasyDict(
    exp_name="bipedalwalker_sac_seed0",
    max_env_step=1_000_000,
    env=dict(rew_clip=True, collector_env_num=8, evaluator_env_num=5, n_evaluator_episode=10, stop_value=280),
    policy=dict(
        random_collect_size=10_000,
        model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
        learn=dict(update_per_collect=8, learner=dict(hook=dict())),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=20_000)),
        other=dict(replay_buffer=dict()),
    ),
)
bipedalwalker_sac_create_config = create_config = EasyDict(env=dict(type="bipedalwalker"), policy=dict(type="sac"))
