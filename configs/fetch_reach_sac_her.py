"""SAC with hindsight replay, on a robot arm that is paid only at its goal. It needs the 'robotics' extra."""

main_config = dict(
    exp_name="runs/fetch_reach_sac_her",
    max_env_step=2500,  # without hindsight, SAC needs between 4,000 and 10,000
    env=dict(env_id="FetchReach-v4", collector_env_num=4, evaluator_env_num=4, n_evaluator_episode=8),
    policy=dict(
        random_collect_size=1000,
        obs_norm=True,
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64),
        learn=dict(update_per_collect=8, batch_size=128, learning_rate=1e-3, discount_factor=0.95, target_theta=0.02),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=500)),
        other=dict(her=dict(her_strategy="future")),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
