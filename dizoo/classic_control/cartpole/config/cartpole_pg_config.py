"""REINFORCE on CartPole."""

from easydict import EasyDict

cartpole_pg_config = main_config = EasyDict(
    exp_name="cartpole_pg_seed0",
    max_env_step=400_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(batch_size=512, learning_rate=5e-4, learner=dict(hook=dict())),
        collect=dict(n_sample=2048),
        eval=dict(evaluator=dict(eval_freq=40)),
    ),
)
cartpole_pg_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="pg"))
