"""Rainbow on CartPole. Its atoms span the returns that gamma allows."""

from easydict import EasyDict

cartpole_rainbow_config = main_config = EasyDict(
    exp_name="cartpole_rainbow_seed0",
    max_env_step=100_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        nstep=3,
        discount_factor=0.97,
        model=dict(encoder_hidden_size_list=[128, 128, 64], v_min=0, v_max=35, n_atom=51),
        learn=dict(update_per_collect=8, batch_size=64, learner=dict(hook=dict())),
        collect=dict(n_sample=16),
        eval=dict(evaluator=dict(eval_freq=1000)),
        other=dict(eps=dict(), replay_buffer=dict(replay_buffer_size=100_000)),
    ),
)
cartpole_rainbow_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="rainbow"))
