"""PPO on LunarLander. Needs the `box2d` extra."""

from easydict import EasyDict

lunarlander_ppo_config = main_config = EasyDict(
    exp_name="lunarlander_ppo_seed0",
    max_env_step=1_000_000,
    env=dict(
        env_id="LunarLander-v3", collector_env_num=16, evaluator_env_num=10, n_evaluator_episode=30, stop_value=240
    ),
    policy=dict(
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(
            epoch_per_collect=10,
            batch_size=64,
            learning_rate=3e-4,
            value_weight=2.0,
            entropy_weight=0.003,
            learner=dict(hook=dict()),
        ),
        collect=dict(n_sample=2048, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=5120)),
    ),
)
lunarlander_ppo_create_config = create_config = EasyDict(
    env=dict(type="lunarlander", import_names=["dizoo.box2d.lunarlander.envs.lunarlander_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo"),
)
