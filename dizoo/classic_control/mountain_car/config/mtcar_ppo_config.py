"""PPO on MountainCar."""

from easydict import EasyDict

mtcar_ppo_config = main_config = EasyDict(
    exp_name="mtcar_ppo_seed0",
    max_env_step=1_000_000,
    env=dict(collector_env_num=16, evaluator_env_num=10, n_evaluator_episode=50, stop_value=-120),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(
            epoch_per_collect=4, batch_size=64, learning_rate=1e-3, entropy_weight=0.0, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=256, discount_factor=0.99, gae_lambda=0.98),
        eval=dict(evaluator=dict(eval_freq=1600)),
    ),
)
mtcar_ppo_create_config = create_config = EasyDict(
    env=dict(type="mountain_car", import_names=["dizoo.classic_control.mountain_car.envs.mtcar_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo"),
)
