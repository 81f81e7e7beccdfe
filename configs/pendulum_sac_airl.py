"""AIRL with SAC on Pendulum. The policy never sees the env's reward.

python -m ding.entry -c configs/pendulum_sac_airl.py --set reward_model.expert_data_path=expert.npz
"""

main_config = dict(
    exp_name="runs/pendulum_sac_airl",
    max_env_step=20_000,
    env=dict(env_id="Pendulum-v1", collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100),
    policy=dict(
        random_collect_size=2000,
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate_q=1e-3,
            learning_rate_policy=1e-3,
            learning_rate_alpha=1e-3,
            lr_decay_updates=18_000,  # else the policy may drift once it has matched the expert
            target_theta=0.01,
            discount_factor=0.98,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=4000)),
    ),
    reward_model=dict(type="airl", expert_data_path="expert.npz"),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
