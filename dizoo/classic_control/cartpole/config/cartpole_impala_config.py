"""IMPALA on CartPole."""

from easydict import EasyDict

cartpole_impala_config = main_config = EasyDict(
    exp_name="cartpole_impala_seed0",
    max_env_step=300_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        unroll_len=16,
        model=dict(encoder_hidden_size_list=[64, 64]),
        learn=dict(
            batch_size=16, learning_rate=2e-3, entropy_weight=0.01, discount_factor=0.98, learner=dict(hook=dict())
        ),
        collect=dict(),
        eval=dict(evaluator=dict(eval_freq=200)),
        other=dict(replay_buffer=dict(replay_buffer_size=2000)),
    ),
)
cartpole_impala_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="impala"))
