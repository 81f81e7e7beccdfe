"""One timed run, of ding or of a peer, with the same layers, batch and number of updates on both sides.

python -m benchmarks.workloads SIDE WORKLOAD STEPS prints JSON. Each side imports only its own library.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ENVS = 8
STEPS = {"ppo": 204_800, "dqn": 64_000, "sac": 16_000}
ENV_IDS = {"ppo": "CartPole-v1", "dqn": "CartPole-v1", "sac": "Pendulum-v1"}

DING_POLICIES: dict[str, dict[str, Any]] = {
    "ppo": dict(
        recompute_adv=False,
        model=dict(
            encoder_hidden_size_list=[64, 64],
            share_encoder=False,
            actor_head_layer_num=0,
            critic_head_layer_num=0,
            activation="tanh",
        ),
        learn=dict(epoch_per_collect=10, batch_size=64),
        collect=dict(n_sample=1024),
    ),
    "dqn": dict(
        model=dict(encoder_hidden_size_list=[128, 128], dueling=False, head_layer_num=0),
        learn=dict(update_per_collect=5, batch_size=64, grad_clip_value=10),
        collect=dict(n_sample=8),
        other=dict(replay_buffer=dict(replay_buffer_size=100_000)),
    ),
    "sac": dict(
        random_collect_size=128,
        model=dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
        learn=dict(update_per_collect=8, batch_size=128),
        collect=dict(n_sample=8),
        other=dict(replay_buffer=dict(replay_buffer_size=100_000)),
    ),
}


def time_ding(workload: str, steps: int) -> tuple[float, int]:
    """A whole entry call: binding, tracing, checkpoints, logs, and an evaluation at each end."""
    from ding.entry import serial_pipeline

    with tempfile.TemporaryDirectory() as folder:
        policy = {**DING_POLICIES[workload], "eval": dict(evaluator=dict(eval_freq=10**9))}
        main = dict(exp_name=folder, env=dict(env_id=ENV_IDS[workload], collector_env_num=ENVS), policy=policy)
        create = dict(env=dict(type="gymnasium"), policy=dict(type=workload))
        started = time.perf_counter()
        serial_pipeline((main, create), max_env_step=steps)
        return time.perf_counter() - started, json.loads((Path(folder) / "result.json").read_text())["train_iter"]


def time_sb3(workload: str, steps: int) -> tuple[float, int]:
    """`learn` alone, after a warm-up."""
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    ring = dict(buffer_size=100_000, train_freq=1, policy_kwargs=dict(net_arch=[128, 128]))
    options: dict[str, Any] = {
        "ppo": dict(n_steps=1024 // ENVS, n_epochs=10, batch_size=64),  # its default is separate 64-64 tanh networks
        "dqn": dict(**ring, batch_size=64, gradient_steps=5, learning_starts=56, target_update_interval=160),
        "sac": dict(**ring, batch_size=128, gradient_steps=8, learning_starts=120),
    }[workload]
    for count in (256, steps):
        envs = make_vec_env(ENV_IDS[workload], ENVS, seed=0)
        model = getattr(sb3, workload.upper())("MlpPolicy", envs, seed=0, device="cpu", **options)
        started = time.perf_counter()
        model.learn(count)
    return time.perf_counter() - started, model._n_updates * (1024 // 64 if workload == "ppo" else 1)


if __name__ == "__main__":
    side, workload, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
    seconds, updates = {"ding": time_ding, "sb3": time_sb3}[side](workload, steps)
    print(json.dumps({"steps_per_second": steps / seconds, "updates": updates}))
