"""R2D2 on CartPole."""

from easydict import EasyDict

cartpole_r2d2_config = main_config = EasyDict(
    exp_name="cartpole_r2d2_seed0",
    max_env_step=100_000,
    env=dict(collector_env_num=8, evaluator_env_num=10, n_evaluator_episode=100, stop_value=195),
    policy=dict(
        discount_factor=0.97,
        nstep=3,
        burnin_step=2,
        learn_unroll_len=8,
        model=dict(encoder_hidden_size_list=[128, 128, 64]),
        learn=dict(
            update_per_collect=8, batch_size=32, learning_rate=2e-3, target_update_theta=0.02, learner=dict(hook=dict())
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=400)),
        other=dict(eps=dict(), replay_buffer=dict()),
    ),
)
cartpole_r2d2_create_config = create_config = EasyDict(env=dict(type="cartpole"), policy=dict(type="r2d2"))
