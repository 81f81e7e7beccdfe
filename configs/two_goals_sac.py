"""Any imitation model, at its default settings, on a task that pays nothing: only the demonstrations name the goal.

python -m ding.entry -c configs/two_goals_sac.py --set reward_model.type=red --set reward_model.expert_data_path=FILE
"""

main_config = dict(
    exp_name="runs/two_goals_sac",
    max_env_step=16_000,
    env=dict(env_id="dizoo.toy:TwoGoals-v0", collector_env_num=8),
    policy=dict(
        random_collect_size=4000,
        learn=dict(
            update_per_collect=4,
            batch_size=128,
            learning_rate_q=1e-3,
            learning_rate_policy=1e-3,
            learning_rate_alpha=3e-4,
            alpha=0.3,
            target_theta=0.02,
            discount_factor=0.95,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
    reward_model=dict(type="gail", expert_data_path="expert.npz"),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
