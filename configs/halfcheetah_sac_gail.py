"""GAIL with SAC on HalfCheetah, from as few as two episodes. Needs the `mujoco` extra."""

main_config = dict(
    exp_name="runs/halfcheetah_sac_gail",
    max_env_step=60_000,
    env=dict(env_id="HalfCheetah-v5", collector_env_num=4, evaluator_env_num=2, n_evaluator_episode=2),
    policy=dict(
        random_collect_size=2000,
        obs_norm=True,
        model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
        learn=dict(
            update_per_collect=20,
            batch_size=128,
            learning_rate_q=1e-3,
            learning_rate_policy=1e-3,
            learning_rate_alpha=1e-3,
            lr_decay_updates=29_000,  # else the policy may drift once it has matched the expert
            target_theta=0.01,
            discount_factor=0.97,
        ),
        collect=dict(n_sample=40),
        eval=dict(evaluator=dict(eval_freq=10_000)),
    ),
    reward_model=dict(type="gail", expert_data_path="expert.npz", update_per_collect=20, target_new_data_count=200),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
