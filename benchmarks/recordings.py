"""The demonstrations and datasets of `benchmarks.claims` that scripts play, in place of a public file."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from filelock import FileLock

from benchmarks.claims import BEST_OF_POOR_PLAY, HOPPER_DEMOS, JUDGE_SEED, POOR_PLAY, Claim
from benchmarks.peers import ROOT
from ding.config import read_config
from ding.data import Demos, load_demos
from ding.entry import Trainer, record_demos
from dizoo.toy import catch, pendulum, two_goals
from dizoo.toy.deep_sea import DeepSea

HOPPER_FILE = ROOT / "runs" / "hopper_mixed.npz"


def demonstrations(claim: Claim, seed: int, folder: Path) -> Path:
    return (record_poor_play if claim.demos in POOR_PLAY else record_scripted)(claim, seed, folder / "demos.npz")


def dataset(claim: Claim, seed: int, public: Path | None) -> Demos:
    if claim.dataset == "deep_sea":
        return record_demos(claim.env_id, DeepSea().expert_action, 1)
    if claim.dataset.startswith("hopper"):
        demos = load_demos(mixed_hopper(public))
        return replace(demos, reward=None) if claim.dataset == "hopper_without_rewards" else demos
    with gym.make(claim.env_id) as env:
        (actions := env.action_space).seed(seed)
    if claim.dataset == "random":
        return record_demos(claim.env_id, lambda _: actions.sample(), 1000, seed=10_000 * seed)
    if claim.dataset == "mostly_random":  # on Pendulum
        players = (lambda _: actions.sample(), 135), (pendulum.slow_action, 15)
        return Demos.concatenate(record_demos(claim.env_id, *player, seed=10_000 * seed) for player in players)
    rng = np.random.default_rng(seed)  # on TwoGoals, without the actions
    act = (
        (lambda _: actions.sample())
        if claim.dataset == "aimless"
        else partial(two_goals.expert_action, goal=claim.dataset, rng=rng)
    )
    demos = record_demos(claim.env_id, act, 20, seed=10_000 * seed)
    return replace(demos, action=np.zeros((len(demos), 0)), reward=None)


def mixed_hopper(public: Path) -> Path:
    """20,000 steps each of a random policy and of four stages of a clone of the public expert, with noisy actions."""
    HOPPER_FILE.parent.mkdir(exist_ok=True)
    with FileLock(HOPPER_FILE.with_suffix(".lock")), tempfile.TemporaryDirectory() as scratch:
        if HOPPER_FILE.exists():
            return HOPPER_FILE
        main, create = read_config(ROOT / "configs/halfcheetah_bc.py")
        main.update(exp_name=scratch)
        main.env.update(env_id="Hopper-v5", evaluator_env_num=0)
        main.policy.update(executor="eager", collect=dict(data_path=public / HOPPER_DEMOS))
        rng, episodes = np.random.default_rng(0), []

        def noisy(policy: Any, obs: np.ndarray) -> np.ndarray:
            return (policy.compute_single_action(obs)[0] + rng.normal(0, 0.1, 3)).clip(-1, 1)

        def play(act: Callable[[np.ndarray], np.ndarray]) -> None:
            steps = 0
            while steps < 20_000:
                episodes.append(record_demos("Hopper-v5", act, 1, seed=len(episodes)))
                steps += len(episodes[-1])

        play(lambda _: rng.uniform(-1, 1, 3))
        with Trainer((main, create)) as trainer:
            for updates in (150, 300, 600, 2400):
                play(partial(noisy, trainer.run(max_train_iter=updates)))
        Demos.concatenate(episodes).save(HOPPER_FILE)
    return HOPPER_FILE


def record_scripted(claim: Claim, seed: int, path: Path) -> Path:
    """As many random steps as the public Pendulum file has, or 500 steps of a scripted expert."""
    rows, rng, at_random = [], np.random.default_rng(seed), claim.demos == "random"
    expert = (
        catch.expert_action if claim.demos == "catch" else partial(two_goals.expert_action, goal=claim.demos, rng=rng)
    )
    with gym.make(claim.env_id, **claim.env_kwargs) as env:
        env.action_space.seed(seed)
        obs, _ = env.reset(seed=seed)
        for _ in range(11_200 if at_random else 500):
            action = (
                env.action_space.sample() if at_random else getattr(env.unwrapped, "nearest", np.asarray)(expert(obs))
            )
            next_obs, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, next_obs, reward, terminated, truncated))
            obs = env.reset()[0] if terminated or truncated else next_obs
    Demos.from_arrays(*map(list, zip(*rows, strict=True))).save(path)
    return path


def record_poor_play(claim: Claim, seed: int, path: Path) -> Path:
    """Of a slow player. Or 30 episodes of one that never holds the pendulum up, with more and more random actions.

    Of those, any that go too well are left out. Shuffled, each has another's rewards.
    """
    rng, episodes = np.random.default_rng(seed), []

    def act(obs: np.ndarray) -> np.ndarray:
        return rng.uniform(-2, 2, 1) if rng.random() < len(episodes) / 29 else pendulum.swinging_action(obs)

    if claim.demos == "slow":
        record_demos(claim.env_id, pendulum.slow_action, 10, path, seed=100 * seed)
        return path
    while len(episodes) < 30:
        episode = record_demos(claim.env_id, act, 1, seed=int(rng.integers(JUDGE_SEED)))
        episodes += [episode] if episode.episode_returns[0] < BEST_OF_POOR_PLAY else []
    if claim.demos == "shuffled":
        rewards = rng.permutation([episode.reward for episode in episodes])
        episodes = [replace(episode, reward=reward) for episode, reward in zip(episodes, rewards, strict=True)]
    Demos.concatenate(episodes).save(path)
    return path
