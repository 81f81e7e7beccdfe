"""R2D2 on CartPole with both velocities hidden."""

main_config = dict(
    exp_name="runs/cartpole_no_velocity_r2d2",
    max_env_step=100_000,
    env=dict(env_id="CartPole-v1", hide_obs=[1, 3], collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        obs_norm=True,
        nstep=8,
        discount_factor=0.995,
        burnin_step=8,
        learn_unroll_len=12,
        model=dict(encoder_hidden_size_list=[32], lstm_use_prev_action=True, res_link=True),
        learn=dict(
            update_per_collect=3,
            batch_size=64,
            learning_rate=2e-3,
            lr_decay_updates=7500,  # the whole run, so that the final policy is steady
            grad_clip_value=1,
            target_update_theta=0.02,
        ),
        collect=dict(n_sample=2),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(eps=dict(decay=5000, end=0.1)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="r2d2"))
