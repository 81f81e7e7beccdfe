"""SAC walks to the place on a track that a teacher likes, from 150 choices between two clips.

The teacher is a script that reads the env's reward, which the policy never sees.
"""

main_config = dict(
    exp_name="runs/track_sac_preference",
    max_env_step=11_000,
    env=dict(env_id="dizoo.toy:Track-v0", env_kwargs=dict(place=0.0), collector_env_num=4, n_evaluator_episode=2),
    policy=dict(
        random_collect_size=1000,
        model=dict(actor_head_hidden_size=32, critic_head_hidden_size=32, norm_type="LN"),
        learn=dict(
            update_per_collect=10,
            batch_size=64,
            learning_rate=1e-3,
            alpha=0.03,
            target_theta=0.02,
            discount_factor=0.98,
        ),
        collect=dict(n_sample=20),
        eval=dict(evaluator=dict(eval_freq=2000)),
    ),
    reward_model=dict(type="preference", teacher="env", labels=150, ask_every=500),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="sac"))
