"""TD3+BC on a file of Hopper's steps, of mixed quality."""

main_config = dict(
    exp_name="runs/hopper_td3_bc",
    max_train_iter=20_000,
    env=dict(env_id="Hopper-v5", evaluator_env_num=5, n_evaluator_episode=5),
    policy=dict(
        learn=dict(batch_size=256, learning_rate_actor=3e-4, learning_rate_critic=3e-4),
        collect=dict(data_path="hopper.npz"),
        eval=dict(evaluator=dict(eval_freq=10_000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="td3_bc"))
