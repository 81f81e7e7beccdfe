"""One timed run, of ding or of a peer, with the same layers, batch and number of updates on both sides.

python -m benchmarks.workloads SIDE WORKLOAD STEPS [DEVICE [ENVS]] prints JSON.
Each side imports only its own library.
"""

import copy
import importlib
import json
import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

ENVS = 8
STEPS = {"ppo": 204_800, "dqn": 64_000, "sac": 16_000, "dqn_large": 6_400, "sac_large": 1_600}
STEPS |= {"sac_single": 10_000, "dqn_pixels": 1_600, "rnn_sac": 8_000, "r2d2": 8_000}
ENV_IDS = {"ppo": "CartPole-v1", "dqn": "CartPole-v1", "sac": "Pendulum-v1", "sac_single": "Pendulum-v1"}
ENV_IDS["dqn_pixels"] = "Frames-v0"
LARGE = 256  # the width of both layers, and the batch, of the workloads so named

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
    "sac_single": dict(
        random_collect_size=100,
        model=dict(actor_head_hidden_size=64, critic_head_hidden_size=64),
        learn=dict(update_per_collect=1, batch_size=100),
        collect=dict(n_sample=1),
    ),
    "dqn_pixels": dict(
        model=dict(encoder_hidden_size_list=[32, 64, 64, 512], dueling=False, head_layer_num=0),
        learn=dict(update_per_collect=2, batch_size=32, grad_clip_value=10),
        collect=dict(n_sample=8),
        other=dict(replay_buffer=dict(replay_buffer_size=2000)),
    ),
}


class Frames(gym.Env):
    """Stacks of four frames, as Atari's are, that cost nothing to make."""

    observation_space, action_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(6)
    FILM = np.random.default_rng(0).integers(256, size=(104, 84, 84), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._time = 0
        return self.FILM[:4], {}

    def step(self, action: int) -> Any:
        self._time += 1
        return self.FILM[self._time : self._time + 4], 0.0, False, self._time == 100, {}


gym.register("Frames-v0", Frames)


def shipped_config(side: str, workload: str, device: str) -> tuple[dict[str, Any], dict[str, Any]]:
    names = runpy.run_path(str(Path(__file__).parents[1] / "configs" / f"cartpole_no_velocity_{workload}.py"))
    main = names["main_config"]
    main["env"]["evaluator_env_num"] = 0
    main["policy"] |= dict(
        cuda=device == "cuda", executor="eager" if side == "eager" else "auto", random_collect_size=0
    )
    return main, names["create_config"]


def ding_config(side: str, workload: str, device: str, envs: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """`side` is `ding`, or `eager` for that executor, or `bfloat16`, or the name of an env manager."""
    if workload in ("rnn_sac", "r2d2"):
        return shipped_config(side, workload, device)
    kind, large = workload.removesuffix("_large"), workload.endswith("_large")
    policy = copy.deepcopy(DING_POLICIES[kind])
    if large:
        policy["learn"]["batch_size"] = LARGE
        policy["model"] |= {
            "dqn": dict(encoder_hidden_size_list=[LARGE] * 2),
            "sac": dict(actor_head_hidden_size=LARGE, critic_head_hidden_size=LARGE),
        }[kind]
    if kind != "ppo":  # more envs make a longer round, with as many updates a step
        policy["learn"]["update_per_collect"] *= envs // ENVS
    policy |= dict(cuda=device == "cuda", executor="eager" if side == "eager" else "auto")
    if side == "bfloat16":
        policy["precision"] = side
    policy["eval"] = dict(evaluator=dict(eval_freq=10**9))
    manager = side if side in ("native", "env_pool") else "base"
    main = dict(env=dict(env_id=ENV_IDS[kind], collector_env_num=envs), policy=policy)
    main["env"] |= {"sac_single": dict(collector_env_num=1), "dqn_pixels": dict(evaluator_env_num=0)}.get(kind, {})
    return main, dict(env=dict(type="gymnasium"), env_manager=dict(type=manager), policy=dict(type=kind.split("_")[0]))


def time_ding(side: str, workload: str, steps: int, device: str, envs: int) -> dict[str, Any]:
    """A whole entry call: binding, tracing, checkpoints, logs, and an evaluation at each end."""
    import torch

    from ding.entry import serial_pipeline

    torch.set_num_threads(1)
    (
        torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)
    ).sum().item()  # a peer's clock omits CUDA's start too
    main, create = ding_config(side, workload, device, envs)
    with tempfile.TemporaryDirectory() as folder:
        started, cpu_started = time.perf_counter(), time.process_time()
        runtime = serial_pipeline((main | {"exp_name": folder}, create), max_env_step=steps).runtime
        times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu_started}
    return {**times, "updates": runtime.clock.train_iter, "phases": runtime.timer.seconds}


def time_peer(side: str, workload: str, steps: int, device: str, envs: int) -> dict[str, Any]:
    """`learn` alone, after the same model has warmed up, so that no compiling is counted."""
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    kind, large = workload.removesuffix("_large"), workload.endswith("_large")
    width, batch = (LARGE, LARGE) if large else (128, 128 if kind == "sac" else 64)
    layers = dict(net_arch=[width, width])
    ring = dict(buffer_size=100_000, train_freq=1, batch_size=batch, learning_starts=batch - 8, policy_kwargs=layers)
    options: dict[str, Any] = {
        "ppo": dict(n_steps=1024 // envs, n_epochs=10, batch_size=64),  # its default is separate 64-64 tanh networks
        "dqn": dict(**ring, gradient_steps=5, target_update_interval=160),
        "sac": dict(**ring, gradient_steps=8),
        "dqn_pixels": dict(buffer_size=2000, train_freq=1, batch_size=32, learning_starts=24, gradient_steps=2),
    }[kind]
    algorithm = getattr(importlib.import_module("sbx" if side == "sbx" else "stable_baselines3"), kind[:3].upper())
    model = algorithm(
        "CnnPolicy" if kind == "dqn_pixels" else "MlpPolicy",
        make_vec_env(ENV_IDS[kind], envs, seed=0),
        seed=0,
        device=device,
        **options,
    )
    model.learn(2048 if kind == "ppo" else batch + 64)
    started, before = time.perf_counter(), model._n_updates
    model.learn(steps, reset_num_timesteps=False)
    updates = (model._n_updates - before) * (1024 // 64 if kind == "ppo" else 1)
    return {"seconds": time.perf_counter() - started, "updates": updates}


def time_rltools(side: str, workload: str, steps: int, device: str, envs: int) -> dict[str, Any]:
    """Its defaults are those of `sac_single`. Its compiling and its warm-up are not counted."""
    from rltools import SAC

    def make() -> gym.Env:
        return gym.wrappers.RescaleAction(gym.make(ENV_IDS[workload]), -1, 1)

    state = SAC(make, enable_evaluation=False, STEP_LIMIT=steps + 200).State(0)
    for _ in range(200):
        state.step()
    started = time.perf_counter()
    for _ in range(steps):
        state.step()
    return {"seconds": time.perf_counter() - started, "updates": steps}


def main(side: str, workload: str, steps: str, device: str = "cpu", envs: str = str(ENVS)) -> None:
    found = {"sb3": time_peer, "sbx": time_peer, "rltools": time_rltools}.get(side, time_ding)(
        side, workload, int(steps), device, int(envs)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(found | {"speed": int(steps) / found["seconds"], "steps": int(steps), "megabytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
