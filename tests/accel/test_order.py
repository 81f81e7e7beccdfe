"""A step that reads what an optimiser or a target has just changed sees the new values, as in eager."""

import pytest
import torch
from torch import nn

from ding.accel.flat import FlatAdam, Target
from ding.accel.runtime import Runtime

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Agent:
    def __init__(self, device):
        torch.manual_seed(0)
        self.actor = nn.Linear(3, 3).to(device)
        layers = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1)
        self.critic = nn.Sequential(*layers).to(device)
        self.actor_optimizer = FlatAdam(self.actor.parameters(), 0.01)
        self.critic_optimizer = FlatAdam(self.critic.parameters(), 0.01)
        self.target = Target(self.critic, self.critic_optimizer)
        self.target.network.eval()

    def state(self):
        return [part.state_dict() for part in (self.actor, self.critic, self.target, self.critic_optimizer)]

    def usual_order(self, batch):
        """The actor's forward pass comes before the critic's step, and its backward pass after it."""
        action = self.actor(batch["x"]).tanh()
        critic_loss = (self.critic(batch["x"]) - self.target.network(action.detach()) - 1).square().mean()
        self.critic_optimizer.step(critic_loss)
        self.target.follow(0.1)
        self.actor_optimizer.step(actor_loss := (self.critic(action) * self.target.network(action)).mean())
        return {"critic": critic_loss, "actor": actor_loss}

    def follow_first(self, batch):
        self.target.follow(batch["x"][0, 0].sigmoid())
        self.target.follow(0.5)
        self.critic_optimizer.step(loss := (self.critic(batch["x"]) - self.target.network(batch["x"])).sum())
        return {"loss": loss}

    def follow_only(self, batch):
        self.target.follow(0.5)
        return {"weight": self.target.network[0].weight * batch["x"][0]}

    def views_and_projection(self, batch):
        column, total = self.actor.weight.detach().t()[0], batch["x"].sum(0)
        part = total[1:]
        for _ in range(2):
            self.actor_optimizer.step(self.actor(batch["x"]).square().mean())
            self.actor_optimizer.learning_rate.mul_(0.9)
            self.actor.weight.data.clamp_(-0.3, 0.3)
            total.add_(column)
        return {"column": column * 1, "part": part, "total": total}

    def shared_encoder(self, batch):
        self.actor_optimizer.step(self.actor(batch["x"]).square().mean())
        self.second_optimizer.step(loss := self.actor(batch["x"]).exp().mean())
        return {"loss": loss}


def run(update, executor):
    device = torch.device("cuda" if executor == "cuda_graph" else "cpu")
    agent = Agent(device)
    if update == "shared_encoder":
        agent.second_optimizer = FlatAdam([agent.actor.weight], 0.02)
    step = Runtime(device=device, executor=executor).capture(getattr(agent, update))
    results = step.scan({"x": torch.randn(6, 8, 3).to(device)})
    return results, agent.state()


UPDATES = ["usual_order", "follow_first", "follow_only", "views_and_projection", "shared_encoder"]


@pytest.mark.parametrize("update", UPDATES)
def test_a_replay_equals_eager_bit_for_bit(update, replayed):
    torch.testing.assert_close(run(update, "native"), run(update, "eager"), atol=0, rtol=0)
    assert len(replayed) == 1


@pytest.mark.parametrize("executor", ["native", pytest.param("cuda_graph", marks=needs_gpu)])
@pytest.mark.parametrize("update", UPDATES)
def test_the_executors_agree_with_eager(update, executor):
    torch.testing.assert_close(run(update, executor), run(update, "eager"), atol=1e-5, rtol=1e-4, check_device=False)
