"""A2C on CartPole."""

from easydict import EasyDict

cartpole_a2c_config = main_config = EasyDict(
    exp_name="cartpole_a2c_seed0",
    max_env_step=300_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(batch_size=128, learning_rate=2e-3, learner=dict(hook=dict())),
        collect=dict(n_sample=128, discount_factor=0.98),
        eval=dict(evaluator=dict(eval_freq=150)),
    ),
)
cartpole_a2c_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="a2c"))
