"""What each of two ranks does under torchrun. It leaves its results in `rank<N>.pt`."""

import os

import torch
import torch.distributed as dist

import tests.toy_envs  # noqa: F401
from ding.distributed import ranks
from ding.entry import Callback, Trainer, serial_pipeline, serial_pipeline_llm
from tests.distributed.test_ranks import CONFIGS, TEXT, llm_update, update
from tests.helpers import pair, weights


class Uneven(Callback):
    """Does things on one rank alone, none of which may part the ranks or leave one waiting."""

    def __init__(self):
        self.returns = []

    def on_evaluation(self, trainer, metrics):
        self.returns.append(metrics["return"])

    def on_round(self, trainer, metrics):
        if (trainer.rank, trainer.train_iter) == (0, 3):
            trainer.set_learning_rate(0.05)
            trainer.save()
        if (trainer.rank, trainer.train_iter) == (1, 6):
            trainer.stop()
        if (trainer.rank, trainer.train_iter) == (1, 9):
            raise KeyError("my mistake")


def steered():
    config = pair("dqn", "Line-v0", {"policy.multi_gpu": True, "exp_name": "steered"})
    with Trainer(config, callbacks=[callback := Uneven()]) as trainer:
        trainer.run()
        found = {"stopped": trainer.train_iter, "rates": trainer.learning_rates, "returns": callback.returns.copy()}
        try:
            trainer.run()
        except Exception as error:
            found |= {"failed": trainer.train_iter, "error": repr(error), "weights": weights(trainer.policy)}
    return found


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank, found = dist.get_rank(), {}
    for name, config in CONFIGS.items():
        serial_pipeline(config, max_env_step=64)
        found[name] = serial_pipeline(config, max_env_step=160).parts(training=True).state_dict()
    found["llm"] = serial_pipeline_llm(torch.load(TEXT)).parts(training=False).state_dict()
    found["steered"] = steered()
    with ranks.joined(True, on_gpu=False):
        found["update"] = update(slice(16 * rank, 16 * rank + 16))
        found["llm update"] = llm_update(slice(4 * rank, 4 * rank + 4))
    torch.save(found, f"rank{os.environ['RANK']}.pt")
    dist.destroy_process_group()
