"""DQfD on DeepSea of size 20, from one demonstration. DQN alone never solves it."""

main_config = dict(
    exp_name="runs/deepsea_dqfd",
    max_env_step=20_000,
    env=dict(env_id="dizoo.toy:DeepSea-v0", env_kwargs=dict(size=20), collector_env_num=8, n_evaluator_episode=1),
    policy=dict(
        discount_factor=0.99,
        nstep=10,
        model=dict(encoder_hidden_size_list=[64], head_layer_num=0),
        learn=dict(update_per_collect=8, batch_size=64, target_update_freq=20),
        collect=dict(n_sample=64, data_path="expert.npz"),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="dqfd"))
