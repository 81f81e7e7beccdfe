import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import ROOT, built, leaves, pair, result
from tests.llm.test_maths import gradient, sampled_round
from tests.llm.tiny import config, gpt2
from tests.reward_model.helpers import record_expert, section

SHARED = {"policy.multi_gpu": True, "policy.obs_norm": True, "policy.learn.resume_training": True}
MODELS = [section("gail"), section("rnd"), section("red"), section("pdeil")]
CONFIGS = {
    "ppo": pair("ppo", "Line-v0", SHARED | {"exp_name": "ppo"}),
    "dqn": pair("dqn", "Line-v0", SHARED | {"exp_name": "dqn", "reward_model": MODELS, "policy.priority": True}),
}
TEXT = "text_config.pt"


def update(rows):
    """Adam's sum of gradients, and the weights, after one update of DQN on these rows of a fixed batch."""
    policy, _ = built("dqn", "Line-v0")
    generator = torch.Generator().manual_seed(0)
    shapes = {"obs": (32, 1), "next_obs": (32, 1), "reward": (32,), "discount": (32,)}
    batch = {name: torch.rand(shape, generator=generator) for name, shape in shapes.items()}
    batch["action"] = torch.arange(32) % 3
    policy.update({name: column[rows] for name, column in batch.items()})
    return policy.optimizer.total, policy.optimizer.flat


def llm_update(rows):
    policy, window = sampled_round(gpt2(), loss_agg_mode="token-mean", max_grad_norm=1e9)
    window["reward"][-1] = 0
    return gradient(policy, {name: column[rows] for name, column in window.items()})


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
def test_two_ranks_keep_one_set_of_weights_and_update_as_one_process_does_on_the_joined_batch():
    record_expert()
    torch.save(config(settings={"policy.multi_gpu": True, "exp_name": "llm"}), TEXT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --local-addr 127.0.0.1 --master-port {port}"
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch.split(), "-m", "tests.distributed.ranks_job"],
        env={**os.environ, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    first, second = (torch.load(f"rank{rank}.pt") for rank in range(2))
    for name in ("ppo", "dqn", "llm"):
        assert all(torch.equal(*both) for both in zip(leaves(first[name]), leaves(second[name]), strict=True))
    assert sorted(path.parent.name for path in Path().glob("*/result.json")) == ["dqn", "llm", "ppo", "steered"]
    assert (result("dqn")["resumed_from"], result("dqn")["train_iter"]) == (10, 25)

    one, other = first["steered"], second["steered"]
    assert torch.equal(one.pop("weights"), other.pop("weights"))
    assert other.pop("error") == "KeyError('my mistake')"
    assert "A callback of rank 1 raised KeyError" in one.pop("error")
    assert one == other
    assert (one["stopped"], one["failed"], one["rates"], len(one["returns"])) == (6, 9, {"optimizer": 0.05}, 2)

    torch.testing.assert_close(first["update"], update(slice(32)))
    assert not torch.allclose(first["update"][0], update(slice(16))[0], atol=1e-4)
    torch.testing.assert_close(first["llm update"], llm_update(slice(8)), atol=2e-5, rtol=1e-3)
