"""PPO on Hopper. Needs the `mujoco` extra."""

from easydict import EasyDict

hopper_ppo_config = main_config = EasyDict(
    exp_name="hopper_ppo_seed0",
    max_env_step=1_000_000,
    env=dict(env_id="Hopper-v5", collector_env_num=8, evaluator_env_num=5, n_evaluator_episode=10, stop_value=2500),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(
            epoch_per_collect=10, batch_size=128, learning_rate=3e-4, entropy_weight=0.0, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=2048, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=3200)),
    ),
)
hopper_ppo_create_config = create_config = EasyDict(
    env=dict(type="mujoco", import_names=["dizoo.mujoco.envs.mujoco_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo"),
)
