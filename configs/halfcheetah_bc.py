"""Behaviour cloning on HalfCheetah. Needs the `mujoco` extra."""

main_config = dict(
    exp_name="runs/halfcheetah_bc",
    max_train_iter=20_000,
    env=dict(env_id="HalfCheetah-v5", evaluator_env_num=2, n_evaluator_episode=2),
    policy=dict(
        obs_norm=True,
        learn=dict(train_epoch=300, lr_decay=True, decay_epoch=200),
        collect=dict(data_path="expert.npz"),
        eval=dict(evaluator=dict(eval_freq=5000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="bc"))
