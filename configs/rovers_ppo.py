"""PPO on thousands of envs that are one tensor, with the settings that are usual for legged robots."""

main_config = dict(
    exp_name="runs/rovers_ppo",
    max_env_step=1_200_000,
    env=dict(env_id="dizoo.toy:Rovers-v0", collector_env_num=4096, n_evaluator_episode=100),
    policy=dict(
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="ELU"),
        recompute_adv=False,
        learn=dict(epoch_per_collect=5, batch_size=6 * 4096, learning_rate=1e-3, desired_kl=0.01, grad_clip_value=1.0),
        collect=dict(n_sample=24 * 4096),
        eval=dict(evaluator=dict(eval_freq=100)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
