"""What the docs say that ding learns, each claim with its config, its target and its control."""

from dataclasses import dataclass, field
from typing import Any

CARTPOLE = "dizoo/classic_control/cartpole/config"
PENDULUM_DEMOS = "imitation/pendulum_0_final.npz"
RANDOM = "random"  # in place of a file: demonstrations by a uniformly random policy


@dataclass(frozen=True)
class Claim:
    config: str
    env_id: str  # the plain Gymnasium env that judges the final policy
    at_least: float | None = None
    below: float | None = None  # for a control, which must fail
    demos: str | None = None  # relative to --demos
    overrides: dict[str, Any] = field(default_factory=dict)
    seeds: int = 5
    episodes: int = 100

    def holds(self, value: float) -> bool:
        return (self.at_least is None or value >= self.at_least) and (self.below is None or value < self.below)


CLAIMS = {
    "cartpole_dqn": Claim(f"{CARTPOLE}/cartpole_dqn_config.py", "CartPole-v0", 195),
    "cartpole_ppo": Claim(f"{CARTPOLE}/cartpole_ppo_config.py", "CartPole-v0", 195),
    "cartpole_ppo_offpolicy": Claim(f"{CARTPOLE}/cartpole_ppo_offpolicy_config.py", "CartPole-v0", 195),
    "pendulum_sac": Claim("dizoo/classic_control/pendulum/config/pendulum_sac_config.py", "Pendulum-v1", -200),
    "pendulum_gail": Claim("configs/pendulum_sac_gail.py", "Pendulum-v1", -220, demos=PENDULUM_DEMOS),
    "pendulum_gail_control": Claim("configs/pendulum_sac_gail.py", "Pendulum-v1", below=-800, demos=RANDOM),
}
