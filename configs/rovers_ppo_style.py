"""A task's reward, and beside it GAIL on pairs of states for a style, as in AMP (Peng et al., 2021). First record one:

record_demos(Rovers, partial(pirouette, way=1), 10, "expert.npz"), with both names from dizoo.toy.rovers
"""

main_config = dict(
    exp_name="runs/rovers_ppo_style",
    max_env_step=1_000_000,
    env=dict(env_id="dizoo.toy:Rovers-v0", collector_env_num=512, n_evaluator_episode=100),
    policy=dict(
        model=dict(encoder_hidden_size_list=[64], share_encoder=False, activation="ELU"),
        recompute_adv=False,
        learn=dict(epoch_per_collect=5, batch_size=6 * 512, learning_rate=1e-3, desired_kl=0.01, grad_clip_value=1.0),
        collect=dict(n_sample=24 * 512, discount_factor=0.95),
        eval=dict(evaluator=dict(eval_freq=400)),
    ),
    reward_model=[
        dict(type="env", weight=0.5),
        dict(
            type="gail",
            weight=0.5,
            expert_data_path="expert.npz",
            state_only=True,
            update_per_collect=20,
            batch_size=256,
        ),
    ],
)
create_config = dict(env=dict(type="gymnasium"), policy=dict(type="ppo"))
