"""PPO with RND on DeepSea of size 20, which PPO alone never solves."""

main_config = dict(
    exp_name="runs/deepsea_ppo_rnd",
    max_env_step=102_400,
    env=dict(env_id="dizoo.toy:DeepSea-v0", env_kwargs=dict(size=20), collector_env_num=8, n_evaluator_episode=1),
    policy=dict(
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(epoch_per_collect=4, batch_size=128, learning_rate=1e-3, entropy_weight=0.01),
        collect=dict(n_sample=640, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=400)),
    ),
    reward_model=dict(type="rnd", intrinsic_reward_weight=1.0, update_per_collect=40),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
