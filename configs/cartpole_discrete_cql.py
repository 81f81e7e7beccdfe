"""Discrete CQL on a file of CartPole's steps, all of which may be random play."""

main_config = dict(
    exp_name="runs/cartpole_discrete_cql",
    max_train_iter=10_000,
    env=dict(env_id="CartPole-v1", evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        nstep=3,
        model=dict(encoder_hidden_size_list=[64, 64]),
        learn=dict(batch_size=128, min_q_weight=0.3),
        collect=dict(data_path="cartpole.npz"),
        eval=dict(evaluator=dict(eval_freq=2500)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="discrete_cql"))
