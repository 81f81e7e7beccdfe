"""Small configs, and ways to look at what a run did."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding.builder.experiment import bind_experiment
from ding.builder.learners import build_learners
from ding.config.files import copy_tree, set_key
from ding.core.spec import EnvSpec
from ding.data import Demos
from ding.policy import Policy
from ding.utils import POLICY_REGISTRY

ROOT = Path(__file__).parents[1]
AGENTS = {name: policy for name, policy in POLICY_REGISTRY.items() if issubclass(policy, Policy)}
del AGENTS["sqil_sac"]  # another name for `sac`
CLONERS = [name for name, policy in AGENTS.items() if policy.data == "dataset"]

SMALL = {
    "dqn": {"policy.model.encoder_hidden_size_list": [32]},
    "bc": {"policy.model.encoder_hidden_size_list": [32]},
    "sequence_bc": {
        "policy.model": dict(hidden_size=16, block_num=1, chunk=8, flow_steps=2),
        "policy.learn.update_per_collect": 3,
    },
    "sequence_rl": {
        "policy.model": dict(hidden_size=16, block_num=1, chunk=2, head="regression", head_hidden_size=32),
        "policy.learn.update_per_collect": 4,
        "policy.learn.waiting_updates": 0,
        "policy.learn.selectivity": 2,
        "policy.warm_start.updates": 0,
        "policy.random_collect_size": 0,
    },
    "ppo": {"policy.model.encoder_hidden_size_list": [32], "policy.learn.epoch_per_collect": 2},
    "ppo_offpolicy": {"policy.model.encoder_hidden_size_list": [32]},
    **{
        name: {"policy.random_collect_size": 0, "policy.learn.update_per_collect": 4}
        for name in ("sac", "discrete_sac", "td3", "ddpg")
    },
    "rnn_sac": {
        "policy.random_collect_size": 0,
        "policy.learn.update_per_collect": 4,
        "policy.other.replay_buffer.replay_burn_in": 2,
        "policy.model": dict(max_seq_len=3, policy_model=dict(lstm_cell_size=8), q_model=dict(lstm_cell_size=8)),
    },
    "r2d2": {
        "policy.model.encoder_hidden_size_list": [16],
        "policy.learn.update_per_collect": 4,
        "policy.collect.n_sample": 6,
        "policy.burnin_step": 2,
        "policy.learn_unroll_len": 3,
    },
}
# Unless a test gives them a dataset, these learn from their own steps alone.
NO_DATASET = {"policy.collect.dataset_share": 0, "policy.learn.pretrain_updates": 0}
ONLINE = NO_DATASET | {"policy.online": True, "policy.obs_norm": False, "policy.learn.update_per_collect": 4}
NARROW = {"policy.model.actor_head_hidden_size": 64, "policy.model.critic_head_hidden_size": 64}
ATOMS = {"policy.model.v_min": -5, "policy.model.v_max": 5, "policy.model.n_atom": 21}
SMALL |= {
    "sql": SMALL["dqn"],
    "dqfd": SMALL["dqn"] | NO_DATASET | {"policy.nstep": 2, "policy.priority": False},
    "discrete_cql": SMALL["dqn"] | ONLINE,
    "iql": ONLINE | NARROW,
    "td3_bc": ONLINE | NARROW,
    "cql": ONLINE | NARROW | {"policy.learn.num_actions": 2},
    "mdqn": SMALL["dqn"],
    "c51": SMALL["dqn"] | ATOMS,
    "rainbow": SMALL["dqn"] | ATOMS | {"policy.learn.update_per_collect": 3, "policy.other.eps.start": 0.5},
    "qrdqn": SMALL["dqn"] | {"policy.model.num_quantiles": 8},
    **{
        name: SMALL["dqn"] | {"policy.model.num_quantiles": 8, "policy.model.quantile_embedding_size": 6}
        for name in ("iqn", "fqf")
    },
    "d4pg": SMALL["ddpg"] | ATOMS,
    "a2c": SMALL["ppo_offpolicy"],
    "pg": SMALL["ppo_offpolicy"],
    "impala": SMALL["ppo_offpolicy"] | {"policy.unroll_len": 2, "policy.collect.n_sample": 16},
    "r2d3": SMALL["r2d2"] | NO_DATASET,
    "qmix": {"policy.model.hidden_size_list": [32], "policy.learn.update_per_collect": 4},
    "ngu": SMALL["r2d2"] | {"policy.model.policies": 2},
}


def pair(policy="dqn", env="Counter-v0", settings=None, **env_kwargs):
    """A config pair that trains in moments."""
    main = {}
    base = {
        "exp_name": "run",
        "env": dict(env_id=env, env_kwargs=env_kwargs, collector_env_num=2, evaluator_env_num=2, n_evaluator_episode=2),
        "policy": dict(cuda=False, learn=dict(batch_size=16), collect=dict(n_sample=32)),
    }
    for key, value in {**base, **SMALL.get(policy, {}), **(settings or {})}.items():
        set_key(main, key, copy_tree(value))
    return main, dict(env=dict(type="gymnasium"), policy=dict(type=policy))


def built(*args, seed=0, **kwargs):
    """The policy and the reward model of `pair(...)`, untrained."""
    learners = build_learners(bind_experiment(pair(*args, **kwargs)), seed)
    return learners.policy, learners.mixer


def policy_cases(reinforcing=False):
    """(type, continuous) for every registered policy and each kind of action that it takes.

    `reinforcing` leaves out those that learn from no reward.
    """
    box = gym.spaces.Box(-1, 1, (1,))
    return [
        (name, continuous)
        for name, policy in AGENTS.items()
        for continuous in (False, True)
        if not (reinforcing and name in CLONERS)
        and not policy.Config().mismatches(EnvSpec("any", box, box if continuous else gym.spaces.Discrete(2)))
    ]


def mainly(cases, *chosen):
    """The cases as parameters. `make test` runs the chosen ones, and `make test-all` the others too."""
    rows = [(case if isinstance(case, tuple) else (case,), case in chosen) for case in cases]
    return [pytest.param(*values, marks=() if is_chosen else pytest.mark.exhaustive) for values, is_chosen in rows]


def family_cases(reinforcing=False):
    """`policy_cases`, of which `make test` runs one of each family."""
    chosen = ("dqn", False), ("sac", True), ("ppo", False), ("r2d2", False), ("bc", True)
    return mainly(policy_cases(reinforcing), *chosen)


def covering(cases, features):
    """The cases as parameters. A few that between them have every one of `features(*case)` are run by `make test`."""
    missing, chosen = {feature for case in cases for feature in features(*case)}, []
    while missing:
        chosen.append(max(cases, key=lambda case: len(missing.intersection(features(*case)))))
        missing.difference_update(features(*chosen[-1]))
    return mainly(cases, *chosen)


RECURRENT = ("rnn_sac", "r2d2", "r2d3", "ngu")


def leaves(state):
    if isinstance(state, dict):
        return [leaf for value in state.values() for leaf in leaves(value)]
    return [state] if isinstance(state, torch.Tensor) else []


def weights(policy):
    return torch.cat([parameter.detach().flatten().cpu() for parameter in policy.model.parameters()])


def result(folder="run"):
    return json.loads((Path(folder) / "result.json").read_text())


def play(env_id, act, episodes, **env_kwargs):
    """Demonstrations of `act(obs, env)` on the plain Gymnasium env."""
    env, rows = gym.make(env_id, **env_kwargs), []
    env.action_space.seed(0)
    for episode in range(episodes):
        obs, done = env.reset(seed=10_000 + episode)[0], False
        while not done:
            action = act(obs, env)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, next_obs, reward, terminated, truncated))
            obs, done = next_obs, terminated or truncated
    return Demos.from_arrays(*zip(*rows, strict=True))


def mean_return(policy, env_id, episodes=10, **env_kwargs):
    env, total = gym.make(env_id, **env_kwargs), 0.0
    for episode in range(episodes):
        obs, state, done = env.reset(seed=10_000 + episode)[0], None, False
        while not done:
            action, state, _ = policy.compute_single_action(obs, state)
            obs, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
    return total / episodes


def fast(name):
    """Settings for learning a toy task in a few hundred updates."""
    if name in ("td3", "ddpg", "td3_bc", "d4pg"):  # a quick actor would saturate before the critic knew anything
        return {"policy.learn.learning_rate_critic": 0.01, "policy.collect.noise_sigma": 0.7}
    soft = {"policy.learn.alpha": 0.02, "policy.learn.auto_alpha": False} if "sac" in name or name == "cql" else {}
    if name in ("pg", "a2c"):  # likewise, with no critic or one that has yet to learn
        return {"policy.learn.learning_rate": 0.003}
    bold = {"cql": {"policy.learn.min_q_weight": 0.1}, "iql": {"policy.learn.beta": 30}}.get(name, {})
    return {"policy.learn.learning_rate": 0.01} | soft | bold


def eager_unless(wanted):
    """An export takes longer than a short run does, so only some cases of a learning test wait for one."""
    return {} if wanted else {"policy.executor": "eager"}


def at_random(_, env):
    return env.action_space.sample()


def toward(side, noise=0.1):
    """An expert for Line that heads for -1 or +1, with a slip now and then."""
    rng = np.random.default_rng(0)

    def act(_, env):
        if isinstance(env.action_space, gym.spaces.Discrete):
            return 1 + side if rng.random() > noise else int(rng.integers(3))
        return np.clip(side * 0.8 + rng.normal(0, noise, 1), -1, 1).astype(np.float32)

    return act
