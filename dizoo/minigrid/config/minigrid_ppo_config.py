"""PPO on MiniGrid's DoorKey. Needs the `minigrid` extra."""

from easydict import EasyDict

minigrid_ppo_config = main_config = EasyDict(
    exp_name="minigrid_ppo_seed0",
    max_env_step=300_000,
    env=dict(
        env_id="MiniGrid-DoorKey-5x5-v0",
        flat_obs=False,
        collector_env_num=8,
        evaluator_env_num=5,
        n_evaluator_episode=20,
        stop_value=0.95,
    ),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(
            epoch_per_collect=4, batch_size=128, learning_rate=1e-3, entropy_weight=0.01, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=1024, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=640)),
    ),
)
minigrid_ppo_create_config = create_config = EasyDict(
    env=dict(type="minigrid", import_names=["dizoo.minigrid.envs.minigrid_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo"),
)
