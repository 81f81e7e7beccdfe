"""Recurrent SAC on Pendulum with the angular velocity hidden."""

main_config = dict(
    exp_name="runs/pendulum_no_velocity_rnn_sac",
    max_env_step=40_000,
    env=dict(env_id="Pendulum-v1", hide_obs=[2], collector_env_num=8, evaluator_env_num=20, n_evaluator_episode=20),
    policy=dict(
        nstep=3,
        model=dict(max_seq_len=10, policy_model=dict(lstm_cell_size=32), q_model=dict(lstm_cell_size=32)),
        learn=dict(
            update_per_collect=2,
            batch_size=32,
            learning_rate=3e-3,
            alpha=0.02,
            lr_decay_updates=10_000,
            target_theta=0.03,
            discount_factor=0.95,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2000)),
        other=dict(replay_buffer=dict(replay_burn_in=6)),
    ),
    reward_model=dict(type="env", weight=0.05),  # an LSTM learns much sooner where values are near 1
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="rnn_sac"))
