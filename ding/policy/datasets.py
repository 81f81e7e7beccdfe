"""The settings of policies that learn from recorded steps and their rewards, with or without steps of their own.

Each goes before an algorithm's config in a list of bases. None inherits `PolicyConfig`'s fields, since a dataclass
would then take those over the algorithm's.
"""

from dataclasses import dataclass
from typing import Any

from ding.config.settings import Section, default, parse_demos, setting

DEFAULT_EPOCHS = 100


@dataclass(frozen=True, kw_only=True)
class ReplayedSettings(Section):
    """For algorithms that draw from a dataset as well as from their own ring."""

    data_path: Any = setting(
        "collect.data_path", None, "The recorded steps: anything that `load_demos` reads.", parse_demos
    )
    dataset_share: float = setting(
        "collect.dataset_share",
        0.5,
        "The share of each batch that is drawn from `collect.data_path`.",
        at_least=0,
        at_most=1,
    )
    pretraining: int = setting(
        "learn.pretrain_updates", 0, "Updates on `collect.data_path` alone, before the first env step.", at_least=0
    )

    @property
    def is_offline(self) -> bool:
        return False

    @property
    def replays_dataset(self) -> bool:
        return self.is_offline or self.dataset_share > 0 or self.pretraining > 0


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(ReplayedSettings):
    """For algorithms that need no steps of their own. They take some only if `online` is set."""

    online: bool = setting(
        "online", False, "Step the env too, as when going on from an offline run. `collect.dataset_share` then applies."
    )
    epochs: int | None = setting(
        "learn.train_epoch",
        None,
        f"Ends an offline run after so many times the dataset's steps. None is {DEFAULT_EPOCHS}, or `max_train_iter`.",
        at_least=1,
    )
    held_out_share: float | None = setting(
        "learn.held_out_share",
        0.0,
        "The share of the dataset that only measures errors, and is never trained on. None is 0.1 without an env.",
        at_least=0,
        below=1,
    )
    obs_norm: bool = default(True, "Standardise observations by the dataset's statistics, clipped to ±10.")
    update_per_collect: int = default(20, "Updates in a round.")
    n_sample: int = default(20, "With `online`, the env steps in a round.")
    random_collect_size: int = default(0, "With `online`, env steps before the next update.")

    @property
    def is_offline(self) -> bool:
        return not self.online


@dataclass(frozen=True, kw_only=True)
class OfflineActorCriticSettings(OfflineSettings):
    actor_size: int = default(256)
    critic_size: int = default(256)
