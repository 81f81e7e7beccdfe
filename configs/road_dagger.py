"""DAgger on a road from which a clone drifts. It needs an expert that can be called, so it is run from Python:

serial_pipeline_dagger("configs/road_dagger.py", dizoo.toy.road.expert_action, rounds=5, steps_per_round=200)
"""

main_config = dict(
    exp_name="runs/road_dagger",
    max_env_step=100_000,
    env=dict(env_id="dizoo.toy:Road-v0", collector_env_num=1, evaluator_env_num=10, n_evaluator_episode=10),
    policy=dict(
        model=dict(actor_head_hidden_size=64),
        learn=dict(train_epoch=30, batch_size=32),
        eval=dict(evaluator=dict(eval_freq=1000)),
    ),
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="bc"))
