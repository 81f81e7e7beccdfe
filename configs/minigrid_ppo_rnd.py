"""PPO with RND on a MiniGrid task with a locked door, seen through a 7 by 7 view. Needs the `minigrid` extra."""

main_config = dict(
    exp_name="runs/minigrid_ppo_rnd",
    max_env_step=512_000,
    env=dict(
        env_id="MiniGrid-KeyCorridorS3R2-v0",
        flat_obs=False,
        collector_env_num=16,
        evaluator_env_num=5,
        n_evaluator_episode=5,
    ),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(epoch_per_collect=4, batch_size=128, learning_rate=1e-3, entropy_weight=0.01),
        collect=dict(n_sample=2048, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=3200)),
    ),
    reward_model=dict(type="rnd", intrinsic_reward_weight=0.05),
)
create_config = dict(env=dict(type="minigrid"), policy=dict(type="ppo"))
