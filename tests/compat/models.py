"""Models that are written against DI-engine's contracts alone."""

import torch
from torch import nn


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


class Plain(nn.Module):
    def __init__(self, obs, actions, continuous=False, extra=None):
        super().__init__()
        self.layers, self.key = mlp(obs, actions), "action" if continuous else "logit"
        self.layers.insert(1, extra or nn.Identity())
        self.frozen = nn.Parameter(torch.ones(()), requires_grad=False)

    def forward(self, obs):
        return {self.key: self.layers(obs) * self.frozen}


class ActorCritic(nn.Module):
    def __init__(self, obs, actions, continuous):
        super().__init__()
        self.actor, self.critic = mlp(obs, actions), mlp(obs, 1)
        self.log_sigma = nn.Parameter(torch.zeros(1, actions)) if continuous else None

    def forward(self, obs, mode):
        logit = self.actor(obs)
        if self.log_sigma is not None:
            logit = {"mu": logit, "sigma": self.log_sigma.exp() + torch.zeros_like(logit)}
        outputs = {"logit": logit, "value": self.critic(obs).squeeze(1)}
        return {"compute_actor": {"logit": logit}, "compute_critic": {"value": outputs["value"]}}.get(mode, outputs)


class QActorCritic(nn.Module):
    """The actor and the critics share their first layer."""

    def __init__(self, obs, actions, kind):
        super().__init__()
        self.kind, encoder = kind, nn.Linear(obs, 8)
        self.actor = nn.Sequential(encoder, mlp(8, actions * (2 if kind == "sac" else 1)))
        heads = [
            mlp(8, actions) if kind == "discrete_sac" else mlp(8 + actions, 21 if kind == "d4pg" else 1)
            for _ in range(1 + (kind not in ("ddpg", "d4pg")))
        ]
        self.critic = nn.ModuleList([encoder, *heads])

    def forward(self, inputs, mode):
        if mode == "compute_actor":
            output = self.actor(inputs)
            if self.kind == "sac":
                mean, log_sigma = output.chunk(2, 1)
                return {"logit": [mean, log_sigma.clamp(-5, 2).exp()]}
            return {"logit": output} if self.kind == "discrete_sac" else {"action": output.tanh()}
        encoder, *heads = self.critic
        pair = (
            encoder(inputs) if self.kind == "discrete_sac" else torch.cat([encoder(inputs["obs"]), inputs["action"]], 1)
        )
        if self.kind == "d4pg":
            return {"distribution": heads[0](pair).softmax(-1)[:, None]}
        values = [head(pair).squeeze(1) for head in heads]
        return {"q_value": values if len(values) > 1 else values[0]}


class Recurrent(nn.Module):
    def __init__(self, obs, actions):
        super().__init__()
        self.lstm, self.head = nn.LSTM(obs, 16), nn.Linear(16, actions)

    def forward(self, inputs, inference=False, saved_state_timesteps=None):
        obs, blank = inputs["obs"], dict(h=torch.zeros(1, 1, 16), c=torch.zeros(1, 1, 16))
        state = tuple(torch.cat([(row or blank)[key] for row in inputs["prev_state"]], 1) for key in "hc")
        output, (h, c) = self.lstm(obs[None] if inference else obs, state)
        next_state = [dict(h=one, c=other) for one, other in zip(h.split(1, 1), c.split(1, 1), strict=True)]
        return {"logit": self.head(output[0] if inference else output), "next_state": next_state}


class Distributional(nn.Module):
    def __init__(self, obs, actions, kind):
        super().__init__()
        self.kind, self.atoms = kind, 21 if kind in ("c51", "rainbow") else 4
        self.layers, self.proposal = mlp(obs + (kind in ("iqn", "fqf")), actions * self.atoms), nn.Linear(obs, 4)

    def at(self, obs, fractions):
        inputs = torch.cat([obs[:, None].expand(-1, fractions.shape[1], -1), fractions[..., None]], -1)
        return self.layers(inputs).unflatten(-1, (-1, self.atoms))[..., 0]

    def forward(self, obs):
        if self.kind == "iqn":
            fractions = torch.rand(len(obs), 4) if self.training else torch.full((len(obs), 4), 0.5)
            return {"q": self.at(obs, fractions).transpose(0, 1), "quantiles": fractions.T.reshape(-1, 1)}
        if self.kind == "fqf":
            edges = nn.functional.pad(self.proposal(obs).softmax(-1).cumsum(-1), (1, 0))
            middles = (edges[:, 1:] + edges[:, :-1]).detach() / 2
            return {"q": self.at(obs, middles), "quantiles": edges, "q_tau_i": self.at(obs, edges[:, 1:-1].detach())}
        output = self.layers(obs).unflatten(-1, (-1, self.atoms))
        return {"q": output} if self.kind == "qrdqn" else {"distribution": output.softmax(-1)}


class Actor(ActorCritic):
    def forward(self, obs):
        return super().forward(obs, "compute_actor")


def model_for(name, obs, actions, continuous):
    torch.manual_seed(0)
    if name in ("c51", "rainbow", "qrdqn", "iqn", "fqf"):
        return Distributional(obs, actions, name)
    if name in ("a2c", "impala", "pg"):
        return (Actor if name == "pg" else ActorCritic)(obs, actions, continuous)
    name = {"iql": "sac", "cql": "sac", "td3_bc": "td3", "r2d3": "r2d2"}.get(name, name)
    if name in ("dqn", "bc", "sql", "dqfd", "discrete_cql", "mdqn"):
        return Plain(obs, actions, continuous)
    if name == "r2d2":
        return Recurrent(obs, actions)
    return ActorCritic(obs, actions, continuous) if name.startswith("ppo") else QActorCritic(obs, actions, name)
