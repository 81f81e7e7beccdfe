"""PPO on BipedalWalker. Needs the `box2d` extra."""

from easydict import EasyDict

bipedalwalker_ppo_config = main_config = EasyDict(
    exp_name="bipedalwalker_ppo_seed0",
    max_env_step=2_000_000,
    env=dict(rew_clip=True, collector_env_num=16, evaluator_env_num=5, n_evaluator_episode=10, stop_value=270),
    policy=dict(
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(
            epoch_per_collect=10, batch_size=256, learning_rate=3e-4, entropy_weight=0.0, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=4096, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=3200)),
    ),
)
bipedalwalker_ppo_create_config = create_config = EasyDict(
    env=dict(type="bipedalwalker", import_names=["dizoo.box2d.bipedalwalker.envs.bipedalwalker_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo"),
)
