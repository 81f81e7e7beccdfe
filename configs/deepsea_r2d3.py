"""R2D3 on DeepSea of size 20, from one demonstration. R2D2 alone never solves it."""

main_config = dict(
    exp_name="runs/deepsea_r2d3",
    max_env_step=20_000,
    env=dict(env_id="dizoo.toy:DeepSea-v0", env_kwargs=dict(size=20), collector_env_num=8, n_evaluator_episode=1),
    policy=dict(
        burnin_step=2,
        learn_unroll_len=10,
        model=dict(encoder_hidden_size_list=[32], res_link=True),
        learn=dict(update_per_collect=4, batch_size=32, learning_rate=2e-3, target_update_theta=0.05),
        collect=dict(n_sample=8, data_path="expert.npz"),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="r2d3"))
