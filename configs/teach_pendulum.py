"""Teach a pendulum whatever you like, such as to spin clockwise, by choosing between two clips in your browser.

python -m ding.entry -c configs/teach_pendulum.py

It needs the 'page' and 'video' extras. Open the address that it prints.
"""

main_config = dict(
    exp_name="runs/teach_pendulum",
    max_env_step=12_000,
    env=dict(env_id="Pendulum-v1", collector_env_num=4, n_evaluator_episode=2, video_episodes=1),
    policy=dict(
        random_collect_size=1000,
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64, norm_type="LN"),
        learn=dict(
            update_per_collect=8,
            batch_size=128,
            learning_rate=1e-3,
            alpha=0.05,
            target_theta=0.02,
            discount_factor=0.99,
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
    reward_model=dict(
        type="preference",
        teacher="page",
        labels=60,
        questions=6,
        ask_every=600,
        prompt="Which is closer to what you want?",
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
