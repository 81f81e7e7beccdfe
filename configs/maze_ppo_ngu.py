"""PPO with NGU's bonus, on mazes that are drawn anew for each episode. `e3b` works too, and `rnd` does not."""

main_config = dict(
    exp_name="runs/maze_ppo_ngu",
    max_env_step=250_000,
    env=dict(env_id="dizoo.toy:Maze-v0", collector_env_num=16, evaluator_env_num=20, n_evaluator_episode=20),
    policy=dict(
        recompute_adv=False,
        model=dict(encoder_hidden_size_list=[64], share_encoder=False),
        learn=dict(epoch_per_collect=4, batch_size=256, learning_rate=1e-3, entropy_weight=0.01),
        collect=dict(n_sample=2048, discount_factor=0.97, gae_lambda=0.9),
        eval=dict(evaluator=dict(eval_freq=400)),
    ),
    reward_model=dict(type="ngu", intrinsic_reward_weight=0.1, hidden_size_list=[64, 32], update_per_collect=16),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
