"""Other names that DI-engine's scripts import: its modules for entries and reward models, and its classes."""

import sys

_ENTRIES = (
    *("onpolicy", "offline", "bc", "bco", "gail", "sqil", "dqfd", "r2d3", "ngu", "guided_cost"),
    *("reward_model_offpolicy", "reward_model_onpolicy", "preference_based_irl", "preference_based_irl_onpolicy"),
)
ENTRY_MODULES = (
    *("serial_entry", "application_entry", "application_entry_trex_collect_data"),
    *(f"serial_entry_{name}" for name in _ENTRIES),
)
REWARD_MODULES = (
    *(f"{name}_irl_model" for name in ("gail", "pwil", "red", "pdeil")),
    *(f"{name}_reward_model" for name in ("base", "rnd", "icm", "trex", "drex", "guided_cost", "ngu")),
)
REWARD_CLASSES = {
    **{f"{name}RewardModel": name.lower() for name in ("Gail", "Pwil", "Red", "Pdeil", "Rnd", "ICM", "Trex", "Drex")},
    "GuidedCostRewardModel": "guided_cost",
    "RndNGURewardModel": "ngu",
    "EpisodicNGURewardModel": "ngu",
}
"""The type that each stands for."""


def alias_modules(package: str, names: tuple[str, ...]) -> None:
    """Make each of these submodules the package itself, which has all that they would."""
    for name in names:
        sys.modules[f"{package}.{name}"] = vars(sys.modules[package])[name] = sys.modules[package]
