"""Cloning of a file of Pendulum's steps, to compare the offline policies with."""

main_config = dict(
    exp_name="runs/pendulum_bc",
    max_train_iter=15_000,
    env=dict(env_id="Pendulum-v1", evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        obs_norm=True,
        model=dict(actor_head_hidden_size=128),
        learn=dict(train_epoch=1000, batch_size=256, learning_rate=1e-3, weight_decay=0),
        collect=dict(data_path="pendulum.npz"),
        eval=dict(evaluator=dict(eval_freq=15_000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="bc"))
