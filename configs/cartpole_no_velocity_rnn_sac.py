"""Recurrent SAC on CartPole with both velocities hidden."""

main_config = dict(
    exp_name="runs/cartpole_no_velocity_rnn_sac",
    max_env_step=96_000,
    env=dict(env_id="CartPole-v1", hide_obs=[1, 3], collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        obs_norm=True,
        nstep=8,
        model=dict(max_seq_len=12, policy_model=dict(lstm_cell_size=32), q_model=dict(lstm_cell_size=32)),
        learn=dict(
            update_per_collect=1,
            batch_size=32,
            learning_rate=2e-3,
            alpha=0.01,
            lr_decay_updates=12_000,
            target_theta=0.02,
            discount_factor=0.99,
            target_entropy=0.35,
            grad_clip_value=10,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=1500)),
        other=dict(replay_buffer=dict(replay_burn_in=8)),
    ),
    reward_model=dict(type="env", weight=0.05),  # an LSTM learns much sooner where values are near 1
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="rnn_sac"))
