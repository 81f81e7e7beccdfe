"""Rainbow on Acrobot. Its atoms span the returns that gamma allows."""

from easydict import EasyDict

acrobot_rainbow_config = main_config = EasyDict(
    exp_name="acrobot_rainbow_seed0",
    max_env_step=150_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=-88),
    policy=dict(
        nstep=3,
        discount_factor=0.99,
        model=dict(encoder_hidden_size_list=[64, 64], v_min=-100, v_max=0, n_atom=41),
        learn=dict(update_per_collect=8, batch_size=64, learner=dict(hook=dict())),
        collect=dict(n_sample=16),
        eval=dict(evaluator=dict(eval_freq=5000)),
        other=dict(eps=dict(), replay_buffer=dict(replay_buffer_size=100_000)),
        obs_norm=True,
    ),
)
acrobot_rainbow_create_config = create_config = EasyDict(env=dict(type="acrobot"), policy=dict(type="rainbow"))
