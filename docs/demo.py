"""`make demo`: train an expert on Pendulum, record it, and imitate it with the env's reward hidden."""

import time
from pathlib import Path

from ding import entry
from ding.config import read_config

root = Path(__file__).parents[1]
folder = Path("runs") / time.strftime("demo_%y%m%d_%H%M%S")
demos = folder / "expert.npz"

expert_config = read_config(root / "dizoo/classic_control/pendulum/config/pendulum_sac_config.py")
expert_config[0].exp_name = folder / "expert"
expert = entry.serial_pipeline(expert_config, seed=0, max_env_step=7000)
entry.collect_episodic_demo_data(expert_config, 0, 50, demos, state_dict=expert.collect_mode.state_dict())

gail_config = read_config(root / "configs/pendulum_sac_gail.py")
gail_config[0].exp_name = folder / "gail"
gail_config[0].reward_model.expert_data_path = demos
imitator = entry.serial_pipeline_reward_model(gail_config, seed=1, max_env_step=10_000)

# Both play the same 100 episodes, which neither has seen.
expert_config[0].env.n_evaluator_episode = 100
returns = {
    name: entry.eval(config, seed=1000, state_dict=policy.eval_mode.state_dict())
    for name, config, policy in [("Expert (SAC)", expert_config, expert), ("Imitator (GAIL)", gail_config, imitator)]
}
for name, value in returns.items():
    print(f"{name}: mean return {value:.1f}")
