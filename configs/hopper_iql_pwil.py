"""IQL on a file of Hopper's steps that has no rewards. PWIL labels them, from one episode of an expert's."""

main_config = dict(
    exp_name="runs/hopper_iql_pwil",
    max_train_iter=10_000,
    env=dict(env_id="Hopper-v5", evaluator_env_num=5, n_evaluator_episode=5),
    policy=dict(
        model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
        learn=dict(batch_size=256, learning_rate=1e-3, lr_decay_updates=10_000, adv_norm=True),
        collect=dict(data_path="hopper.npz"),
        eval=dict(evaluator=dict(eval_freq=10_000)),
    ),
    reward_model=dict(type="pwil", expert_data_path="expert.npz", episodes=1),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="iql"))
