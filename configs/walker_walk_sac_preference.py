"""SAC on DeepMind Control's walker, from 1,000 choices between two clips. The policy never sees the env's reward.

The teacher is a script that reads that reward. It needs the 'dmc' extra.
"""

main_config = dict(
    exp_name="runs/walker_walk_sac_preference",
    max_env_step=140_000,
    env=dict(env_id="dmc/walker_walk-v0", collector_env_num=8, evaluator_env_num=3, n_evaluator_episode=3),
    policy=dict(
        random_collect_size=2000,
        obs_norm=True,
        nstep=3,
        model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128, norm_type="LN", twin_critic=False),
        learn=dict(
            update_per_collect=20,
            batch_size=128,
            learning_rate=1e-3,
            lr_decay_updates=90_000,
            alpha=0.04,
            target_theta=0.01,
            discount_factor=0.99,
        ),
        collect=dict(n_sample=40),
        eval=dict(evaluator=dict(eval_freq=12_500)),
    ),
    reward_model=dict(
        type="preference",
        teacher="env",
        labels=1000,
        questions=50,
        ask_every=4000,
        explore_steps=16_000,
        update_per_collect=200,
        state_only=True,
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
