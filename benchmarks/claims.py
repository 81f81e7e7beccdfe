"""What the docs say that ding learns, each claim with its config, its target and its control."""

from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym

JUDGE_SEED = 1_000_000
CARTPOLE = "dizoo/classic_control/cartpole/config"
PENDULUM_DEMOS = "imitation/pendulum_0_final.npz"
CHEETAH_DEMOS = "cs285/expert_data_HalfCheetah-v4.pkl"
HOPPER_DEMOS = "cs285/expert_data_Hopper-v4.pkl"
LANDER_DEMOS = "medipixel/lunarlander_discrete_demo.pkl"
POOR_PLAY = ("slow", "ranked", "shuffled")  # on Pendulum: see `record_poor_play`
SCRIPTED = ("random", "left", "right", "catch", *POOR_PLAY)  # in place of a file: a random policy, or a script


@dataclass(frozen=True)
class Claim:
    config: str
    env_id: str  # the plain Gymnasium env that judges the final policy
    at_least: float | None = None
    below: float | None = None  # for a control, which must fail
    demos: str | None = None  # relative to --demos
    dataset: str = ""  # for `policy.collect.data_path`: see `recordings.dataset`
    policy: str = ""  # a type, in place of the config's
    overrides: dict[str, Any] = field(default_factory=dict)
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrapper: str | None = None  # `module:Name`, where the policy observes the env through one
    hidden: tuple[int, ...] = ()  # indices of the observation that the judge zeroes
    seeds: int = 5
    may_miss: int = 0  # seeds
    episodes: int = 100

    @property
    def needs_public_files(self) -> bool:
        return self.demos not in (None, *SCRIPTED) or self.dataset.startswith("hopper")

    def control(self, below: float, **changes: Any) -> "Claim":
        return replace(self, at_least=None, below=below, may_miss=0, **changes)

    def holds(self, value: float) -> bool:
        return (self.at_least is None or value >= self.at_least) and (self.below is None or value < self.below)


def pendulum(model: str, target: float) -> Claim:
    return Claim(f"configs/pendulum_sac_{model}.py", "Pendulum-v1", target, demos=PENDULUM_DEMOS)


def two_goals(model: str, goal: str) -> Claim:
    """The return is the number of steps, of 25, spent at the demonstrated goal. The expert's is about 19."""
    claim = Claim("configs/two_goals_sac.py", "dizoo.toy:TwoGoals-v0", 15, demos=goal, episodes=20)
    return replace(claim, overrides={"reward_model.type": model}, env_kwargs={"goal": goal})


def deep_sea(name: str) -> dict[str, Claim]:
    claim = Claim(f"configs/{name}.py", "dizoo.toy:DeepSea-v0", 0.9, may_miss=1, episodes=1)
    control = replace(
        claim, at_least=None, below=0.01, may_miss=0, overrides={"reward_model.intrinsic_reward_weight": 0}
    )
    return {name: claim, f"{name}_control": control}


def needing_memory(name: str, env_id: str, target: float, hidden: tuple[int, ...]) -> dict[str, Claim]:
    claim = Claim(f"configs/{name}.py", env_id, target, hidden=hidden, may_miss=1, episodes=30)
    forgetful = {f"policy.model.{network}_model.use_lstm": False for network in ("policy", "q")}
    return {
        name: claim,
        f"{name}_control": replace(claim, at_least=None, below=target, may_miss=0, overrides=forgetful),
    }


def stock(family: str, name: str, env_id: str, target: float | None = None, **options: Any) -> Claim:
    return Claim(f"dizoo/{family}/config/{name}_config.py", env_id, target, **{"seeds": 3, **options})


def flat_grid(env: gym.Env) -> gym.Env:
    from minigrid.wrappers import ImgObsWrapper

    return gym.wrappers.FlattenObservation(ImgObsWrapper(env))


MINIGRID = Claim(
    "configs/minigrid_ppo_rnd.py",
    "minigrid:MiniGrid-KeyCorridorS3R2-v0",
    wrapper="benchmarks.claims:flat_grid",
    seeds=3,
    episodes=50,
)

PREFERENCE = Claim("configs/pendulum_sac_preference.py", "Pendulum-v1", -200, seeds=3, episodes=50)
BEST_OF_POOR_PLAY = -400
TREX = Claim("configs/pendulum_sac_trex.py", "Pendulum-v1", BEST_OF_POOR_PLAY, demos="ranked", seeds=3, episodes=50)


def offline(name: str, env_id: str, dataset: str, target: float | None, **options: Any) -> Claim:
    return Claim(f"configs/{name}.py", env_id, target, dataset=dataset, **{"seeds": 3, "episodes": 50, **options})


def cloning(claim: Claim, below: float) -> Claim:
    return claim.control(below, config="configs/pendulum_bc.py", demos=None, overrides={"env.env_id": claim.env_id})


def from_one_demonstration(name: str, plain: str) -> dict[str, Claim]:
    claim = offline(f"deepsea_{name}", "dizoo.toy:DeepSea-v0", "deep_sea", 0.9, episodes=1)
    return {f"deepsea_{name}": claim, f"deepsea_{name}_control": claim.control(0.01, dataset="", policy=plain)}


def hindsight(name: str, env_id: str, target: float, most_without: float) -> dict[str, Claim]:
    claim = Claim(f"configs/{name}.py", env_id, target, seeds=3)
    return {name: claim, f"{name}_control": claim.control(most_without, overrides={"policy.other.her": {}})}


def by_choices(kind: str) -> dict[str, Claim]:
    """Learned from the reward, and imitated to either goal without it."""

    def claim(goal: str, **options: Any) -> Claim:
        env_kwargs = {"kind": kind, "goal": goal}
        return Claim(
            "configs/two_goals_hybrid_ppo.py",
            "dizoo.toy:TwoGoalsByChoices-v0",
            12,
            env_kwargs=env_kwargs,
            seeds=3,
            episodes=20,
            **options,
        )

    unpaid = {"env.env_kwargs": {"kind": kind}}
    gail = unpaid | {"reward_model": {"type": "gail"}}
    return {
        f"{kind}_ppo": claim("left", overrides={"env.env_kwargs.kind": kind}),
        f"{kind}_gail": claim("right", demos="right", overrides=gail),
        f"{kind}_gail_control": claim("right", demos="left", overrides=gail).control(3),
    }


SWING_UP = offline("pendulum_iql", "Pendulum-v1", "mostly_random", -400)
BALANCE = offline("cartpole_discrete_cql", "CartPole-v1", "random", 150)
HOPPER = offline("hopper_iql", "Hopper-v5", "hopper", 500, episodes=20)
BCO = offline("two_goals_bco", "dizoo.toy:TwoGoals-v0", "left", 15, env_kwargs={"goal": "left"}, episodes=20)
BFLOAT16 = {"policy.precision": "bfloat16"}
WIDE = {f"policy.model.{network}_head_hidden_size": 256 for network in ("actor", "critic")}
MAZE = Claim("configs/maze_ppo_ngu.py", "dizoo.toy:Maze-v0", 0.8, seeds=3)

CLAIMS = {
    "cartpole_dqn": Claim(f"{CARTPOLE}/cartpole_dqn_config.py", "CartPole-v0", 195),
    "cartpole_ppo": Claim(f"{CARTPOLE}/cartpole_ppo_config.py", "CartPole-v0", 195),
    "cartpole_ppo_offpolicy": Claim(f"{CARTPOLE}/cartpole_ppo_offpolicy_config.py", "CartPole-v0", 195),
    "cartpole_ppo_rnd": Claim(f"{CARTPOLE}/cartpole_rnd_onppo_config.py", "CartPole-v0", 195),
    "cartpole_ppo_icm": Claim(f"{CARTPOLE}/cartpole_ppo_icm_config.py", "CartPole-v0", 195),
    "pendulum_sac": Claim("dizoo/classic_control/pendulum/config/pendulum_sac_config.py", "Pendulum-v1", -200),
    "pendulum_gail": pendulum("gail", -220),
    "pendulum_gail_control": Claim("configs/pendulum_sac_gail.py", "Pendulum-v1", below=-800, demos="random"),
    "pendulum_preference": PREFERENCE,
    "pendulum_preference_noisy": replace(PREFERENCE, at_least=-300, overrides={"reward_model.teacher_error": 0.1}),
    "pendulum_preference_control": replace(
        PREFERENCE, at_least=None, below=-800, overrides={"reward_model.teacher_error": 0.5}
    ),
    "walker_walk_preference": Claim(
        "configs/walker_walk_sac_preference.py", "dmc/walker_walk-v0", 800, seeds=3, episodes=5
    ),
    "pendulum_trex": TREX,
    "pendulum_trex_control": replace(TREX, at_least=None, below=BEST_OF_POOR_PLAY, demos="shuffled"),
    "pendulum_drex": replace(TREX, at_least=-300, demos="slow", overrides={"reward_model.type": "drex"}),
    "pendulum_drex_clone": replace(
        TREX,
        config="configs/road_dagger.py",
        at_least=None,
        below=-300,
        demos="slow",
        overrides={"env.env_id": "Pendulum-v1"},
    ),
    "pendulum_airl": pendulum("airl", -250),
    "pendulum_pwil": pendulum("pwil", -250),
    "pendulum_red": pendulum("red", -400),
    "pendulum_pdeil": pendulum("pdeil", -400),
    **{
        f"two_goals_{model}_{goal}": two_goals(model, goal)
        for model in ("gail", "airl", "pwil", "red", "pdeil", "sqil", "guided_cost")
        for goal in ("left", "right")
    },
    "halfcheetah_gail": Claim(
        "configs/halfcheetah_sac_gail.py", "HalfCheetah-v5", 3228, demos=CHEETAH_DEMOS, seeds=3, episodes=10
    ),
    "halfcheetah_bc": Claim("configs/halfcheetah_bc.py", "HalfCheetah-v5", demos=CHEETAH_DEMOS, seeds=3, episodes=10),
    "lunarlander_gail": Claim("configs/lunarlander_ppo_gail.py", "LunarLander-v3", 200, demos=LANDER_DEMOS, seeds=3),
    **deep_sea("deepsea_ppo_rnd"),
    **deep_sea("deepsea_ppo_icm"),
    **deep_sea("deepsea_dqn_rnd"),
    "minigrid_ppo_rnd": MINIGRID,
    "minigrid_ppo": replace(MINIGRID, overrides={"reward_model": None}),
    "pendulum_td3": Claim("configs/pendulum_td3.py", "Pendulum-v1", -200),
    "pendulum_ddpg": Claim("configs/pendulum_ddpg.py", "Pendulum-v1", -200),
    "cartpole_discrete_sac": Claim("configs/cartpole_discrete_sac.py", "CartPole-v1", 195, episodes=20),
    **needing_memory("cartpole_no_velocity_rnn_sac", "CartPole-v1", 450, (1, 3)),
    **needing_memory("pendulum_no_velocity_rnn_sac", "Pendulum-v1", -250, (2,)),
    "cartpole_no_velocity_r2d2": Claim(
        "configs/cartpole_no_velocity_r2d2.py", "CartPole-v1", 400, hidden=(1, 3), may_miss=1, episodes=30
    ),
    "stock_acrobot_dqn": stock("classic_control/acrobot", "acrobot_dqn", "Acrobot-v1", -100),
    "stock_lunarlander_ppo": stock("box2d/lunarlander", "lunarlander_ppo", "LunarLander-v3", 200),
    "stock_mtcar_ppo": stock("classic_control/mountain_car", "mtcar_ppo", "MountainCar-v0", -130),
    "stock_bipedalwalker_ppo": stock("box2d/bipedalwalker", "bipedalwalker_ppo", "BipedalWalker-v3", 250, episodes=10),
    "stock_hopper_ppo": stock("mujoco", "hopper_ppo", "Hopper-v5", 2500, episodes=10),
    "stock_minigrid_ppo": stock(
        "minigrid", "minigrid_ppo", "minigrid:MiniGrid-DoorKey-5x5-v0", 0.9, wrapper="benchmarks.claims:flat_grid"
    ),
    "catch_dqn": Claim("configs/catch_dqn.py", "dizoo.toy:Catch-v0", 0.9, seeds=3),
    "catch_dqn_bfloat16": Claim("configs/catch_dqn.py", "dizoo.toy:Catch-v0", 0.9, seeds=3, overrides=BFLOAT16),
    "pendulum_td3_bfloat16": Claim("configs/pendulum_td3.py", "Pendulum-v1", -200, seeds=3, overrides=BFLOAT16 | WIDE),
    "catch_gail": Claim("configs/catch_dqn_gail.py", "dizoo.toy:Catch-v0", 0.9, demos="catch", seeds=3),
    "catch_gail_control": Claim("configs/catch_dqn_gail.py", "dizoo.toy:Catch-v0", below=0.3, demos="random", seeds=3),
    **{
        f"offline_pendulum_{name}": replace(SWING_UP, config=f"configs/pendulum_{name}.py")
        for name in ("iql", "td3_bc", "cql")
    },
    "offline_pendulum_cloning": cloning(SWING_UP, -700),
    "offline_cartpole_discrete_cql": BALANCE,
    "offline_cartpole_cloning": cloning(BALANCE, 100),
    "offline_hopper_iql": HOPPER,
    "offline_hopper_td3_bc": replace(HOPPER, config="configs/hopper_td3_bc.py", at_least=300),
    "offline_hopper_relabelled": replace(
        HOPPER, config="configs/hopper_iql_pwil.py", dataset="hopper_without_rewards", demos=HOPPER_DEMOS
    ),
    "offline_hopper_cloning": cloning(HOPPER, 300),
    **from_one_demonstration("dqfd", "dqn"),
    **from_one_demonstration("r2d3", "r2d2"),
    "two_goals_bco_left": BCO,
    "two_goals_bco_right": replace(BCO, dataset="right", env_kwargs={"goal": "right"}),
    "two_goals_bco_control": BCO.control(3, dataset="aimless"),
    "maze_ngu": MAZE,
    "maze_e3b": replace(MAZE, at_least=0.5, overrides={"reward_model.type": "e3b"}),
    "maze_rnd": MAZE.control(0.3, overrides={"reward_model.type": "rnd"}),
    "maze_no_bonus": MAZE.control(0.3, overrides={"reward_model": None}),
    **{
        f"stock_cartpole_{name}": stock("classic_control/cartpole", f"cartpole_{name}", "CartPole-v0", 195)
        for name in ("c51", "rainbow", "qrdqn", "iqn", "fqf", "mdqn", "a2c", "pg", "impala", "r2d2")
    },
    **{
        f"stock_pendulum_{name}": stock("classic_control/pendulum", f"pendulum_{name}", "Pendulum-v1", -200)
        for name in ("d4pg", "td3", "ddpg")
    },
    **{
        f"stock_acrobot_{name}": stock("classic_control/acrobot", f"acrobot_{name}", "Acrobot-v1", -100)
        for name in ("rainbow", "qrdqn")
    },
    "taxi_dqn": Claim("configs/taxi_dqn.py", "Taxi-v4", 7, seeds=3),
    **by_choices("multi_discrete"),
    **by_choices("hybrid"),
    **hindsight("bitflip_dqn_her", "dizoo.toy:BitFlip-v0", 0.95, 0.1),
    **hindsight("fetch_reach_sac_her", "gymnasium_robotics:FetchReach-v4", -5, -25),
}
