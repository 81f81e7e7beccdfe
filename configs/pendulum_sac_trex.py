"""T-REX with SAC on Pendulum: the returns of poor episodes rank them, and the policy never sees the env's reward.

python -m ding.entry -c configs/pendulum_sac_trex.py --set reward_model.expert_data_path=episodes.npz
"""

main_config = dict(
    exp_name="runs/pendulum_sac_trex",
    max_env_step=8000,
    env=dict(env_id="Pendulum-v1", collector_env_num=4, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        random_collect_size=1000,
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64, norm_type="LN"),
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate=1e-3,
            alpha=0.1,
            target_theta=0.01,
            discount_factor=0.98,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
    reward_model=dict(type="trex", expert_data_path="episodes.npz"),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
