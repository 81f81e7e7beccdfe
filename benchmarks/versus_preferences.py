"""The `imitation` library's preference comparisons on Pendulum, at the budget of configs/pendulum_sac_preference.py.

python -m benchmarks.versus_preferences

It has 200 scripted labels, none of them wrong, and 14,000 env steps of training. The steps that it plays only to make
segments come on top. Its final policy is judged on 20 episodes. `benchmarks.learning` has ding's side.
"""

import json
import sys
import time

import numpy as np

from benchmarks.peers import keep_to_one_core, measured, row
from benchmarks.versus_imitation import mean_return

LABELS, ENV_STEPS, SEGMENT_LENGTH = 200, 14_000, 50


def run_imitation(seed: int, learner: str) -> dict[str, float]:
    """Its SAC has the settings of ours. Its PPO has those of the library's tutorial."""
    import stable_baselines3 as sb3
    from imitation.algorithms import preference_comparisons as comparisons
    from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
    from imitation.rewards.reward_nets import BasicRewardNet
    from imitation.util.networks import RunningNorm
    from imitation.util.util import make_vec_env

    started, rng = time.process_time(), np.random.default_rng(seed)
    envs = make_vec_env("Pendulum-v1", rng=rng, n_envs=4)
    if learner == "sac":
        options = dict(batch_size=128, gradient_steps=4, learning_starts=1000, tau=0.01, gamma=0.98)
        model = sb3.SAC("MlpPolicy", envs, 1e-3, policy_kwargs=dict(net_arch=[64, 64]), seed=seed, **options)
    else:
        options = dict(n_steps=512, batch_size=64, ent_coef=0.01, clip_range=0.1, gamma=0.97, seed=seed)
        features = dict(features_extractor_class=NormalizeFeaturesExtractor)
        model = sb3.PPO(FeedForward32Policy, envs, 2e-3, policy_kwargs=features, **options)
    reward = BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm)
    loss = comparisons.CrossEntropyRewardLoss()
    comparisons.PreferenceComparisons(
        comparisons.AgentTrainer(model, reward, envs, rng, exploration_frac=0.05),
        reward,
        num_iterations=6,
        fragmenter=comparisons.RandomFragmenter(rng, warning_threshold=0),
        preference_gatherer=comparisons.SyntheticGatherer(temperature=0, sample=False),
        reward_trainer=comparisons.BasicRewardTrainer(comparisons.PreferenceModel(reward), loss, rng, epochs=3),
        fragment_length=SEGMENT_LENGTH,
    ).train(ENV_STEPS * 6 // 7, LABELS)  # it trains after its first questions too, which makes seven rounds
    return {"seconds": time.process_time() - started, "return": float(mean_return(model, 1_000_000))}


def compare() -> None:
    keep_to_one_core()
    row("Its learner", "Returns", "Seconds", header=True)
    for learner in ("sac", "ppo"):
        runs = [measured("imitation", "benchmarks.versus_preferences", seed, learner) for seed in range(3)]
        row(learner, *(", ".join(f"{run[name]:.0f}" for run in runs) for name in ("return", "seconds")))


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(run_imitation(int(sys.argv[2]), sys.argv[3])))
elif __name__ == "__main__":
    compare()
