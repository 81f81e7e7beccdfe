"""MAPPO on simple_spread, beside BenchMARL's with equal networks, batches and epochs.

python -m benchmarks.versus_benchmarl

Each side has one core, and is timed from the end of its first round. Both critics see the env's state, and the agents
share weights. The exit status is 1 if ding is under 3 times as fast.
"""

import json
import sys
import tempfile
import time
from typing import Any, NamedTuple

import torch

from benchmarks.peers import keep_to_one_core, measured, row

ENV_ID, LEAST_RATIO = "mpe/simple_spread_v4", 3


class Settings(NamedTuple):
    width: int
    envs: int
    steps: int  # in a round
    epochs: int
    batch: int
    rounds: int  # that are timed


SETTINGS = {"ours": Settings(64, 32, 1600, 8, 200, 4), "BenchMARL's": Settings(256, 10, 6000, 45, 400, 1)}


def time_ding(settings: Settings, folder: str) -> dict[str, Any]:
    from ding.entry import Trainer

    model = dict(encoder_hidden_size_list=[settings.width] * 2, actor_head_layer_num=0, critic_head_layer_num=0)
    policy = dict(
        cuda=False,
        recompute_adv=False,
        model=model | dict(activation="tanh"),
        learn=dict(epoch_per_collect=settings.epochs, batch_size=settings.batch),
        collect=dict(n_sample=settings.steps),
    )
    env = dict(env_id=ENV_ID, collector_env_num=settings.envs, evaluator_env_num=0)
    create = dict(env=dict(type="pettingzoo"), policy=dict(type="ppo"))
    with Trainer((dict(exp_name=folder, env=env, policy=policy), create)) as trainer:
        trainer.step()
        before, started = dict(phases := trainer.policy.runtime.timer.seconds), time.perf_counter()
        for _ in range(settings.rounds):
            trainer.step()
        return {"seconds": time.perf_counter() - started, "env": phases["env"] - before["env"]}


def time_benchmarl(settings: Settings, folder: str) -> dict[str, Any]:
    import mpe2  # noqa: F401  (it registers its envs)
    import pettingzoo
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments import PettingZooTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models.mlp import MlpConfig
    from torchrl.envs import PettingZooWrapper

    def make() -> PettingZooWrapper:
        return PettingZooWrapper(pettingzoo.make("parallel", ENV_ID), return_state=True, categorical_actions=True)

    times: list[float] = []
    task = PettingZooTask.SIMPLE_SPREAD.get_from_yaml()
    type(task).get_env_fun = lambda *_, **__: make  # its own looks for the env in PettingZoo, which no longer has it
    config = ExperimentConfig.get_from_yaml()
    vars(config).update(
        prefer_continuous_actions=False,
        on_policy_n_envs_per_worker=settings.envs,
        on_policy_collected_frames_per_batch=settings.steps,
        on_policy_n_minibatch_iters=settings.epochs,
        on_policy_minibatch_size=settings.batch,
        max_n_frames=(settings.rounds + 1) * settings.steps,
        evaluation=False,
        render=False,
        loggers=[],
        create_json=False,
        save_folder=folder,
    )
    model = MlpConfig(num_cells=[settings.width] * 2, activation_class=torch.nn.Tanh, layer_class=torch.nn.Linear)
    experiment = Experiment(task, MappoConfig.get_from_yaml(), model, 0, config, callbacks=[clock := Callback()])
    clock.on_train_end = lambda *_: times.append(time.perf_counter())  # only now, since a new experiment pickles it
    experiment.run()
    return {"seconds": times[-1] - times[0]}


def main() -> None:
    keep_to_one_core()
    row("Settings", "ding, env steps a second", "BenchMARL", "Ratio", "The envs' share of ding's time", header=True)
    ratios = []
    for name, settings in SETTINGS.items():
        ours, theirs = (measured(side, __spec__.name, name) for side in ("ding", "benchmarl"))
        speeds = [f"{settings.rounds * settings.steps / side['seconds']:,.0f}" for side in (ours, theirs)]
        ratios.append(theirs["seconds"] / ours["seconds"])
        row(name, *speeds, f"{ratios[-1]:.2f}", f"{ours['env'] / ours['seconds']:.0%}")
    sys.exit(int(min(ratios) < LEAST_RATIO))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({"ding": time_ding, "benchmarl": time_benchmarl}[sys.argv[1]](SETTINGS[sys.argv[2]], scratch)))
