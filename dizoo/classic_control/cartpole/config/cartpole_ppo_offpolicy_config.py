"""Off-policy PPO on CartPole."""

from easydict import EasyDict

cartpole_ppo_offpolicy_config = main_config = EasyDict(
    exp_name="cartpole_ppo_offpolicy_seed0",
    max_env_step=100_000,
    env=dict(collector_env_num=8, evaluator_env_num=5, n_evaluator_episode=25, stop_value=195),
    policy=dict(
        model=dict(
            obs_shape=4,
            action_shape=2,
            encoder_hidden_size_list=[64, 64, 128],
            actor_head_hidden_size=128,
            critic_head_hidden_size=128,
        ),
        learn=dict(
            update_per_collect=16,
            batch_size=64,
            learning_rate=5e-4,
            entropy_weight=0.01,
            adv_norm=True,
            learner=dict(hook=dict()),
        ),
        collect=dict(n_sample=128, discount_factor=0.98, gae_lambda=0.9),
        eval=dict(evaluator=dict(eval_freq=1280)),
        other=dict(replay_buffer=dict(replay_buffer_size=2048)),
    ),
)
cartpole_ppo_offpolicy_create_config = create_config = EasyDict(
    env=dict(type="cartpole", import_names=["dizoo.classic_control.cartpole.envs.cartpole_env"]),
    env_manager=dict(type="base"),
    policy=dict(type="ppo_offpolicy"),
)
