"""IQL on a file of Pendulum's steps, most of which may be random play."""

main_config = dict(
    exp_name="runs/pendulum_iql",
    max_train_iter=15_000,
    env=dict(env_id="Pendulum-v1", evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        nstep=3,
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64),
        learn=dict(
            batch_size=512,  # few steps of a batch carry most of the actor's weights
            discount_factor=0.98,
            target_theta=0.01,
            learning_rate=1e-3,
            lr_decay_updates=15_000,
            tau=0.8,
            beta=6,
            adv_norm=True,
        ),
        collect=dict(data_path="pendulum.npz"),
        eval=dict(evaluator=dict(eval_freq=5000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="iql"))
