"""GAIL with PPO on LunarLander, where both a landing and a crash end the episode. Needs the `box2d` extra."""

main_config = dict(
    exp_name="runs/lunarlander_ppo_gail",
    max_env_step=409_600,
    env=dict(env_id="LunarLander-v3", collector_env_num=16, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        obs_norm=True,
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="tanh"),
        learn=dict(epoch_per_collect=5, batch_size=128, learning_rate=1e-3, entropy_weight=0.01),
        collect=dict(n_sample=2048, discount_factor=0.99, gae_lambda=0.95),
        eval=dict(evaluator=dict(eval_freq=1600)),
    ),
    reward_model=dict(type="gail", expert_data_path="expert.npz"),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
