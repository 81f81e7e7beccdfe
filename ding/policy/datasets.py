"""The settings of policies that learn from recorded steps and their rewards, and need no steps of their own.

They go before an algorithm's config in a list of bases. They do not inherit `PolicyConfig`'s fields, since a dataclass
would then take those over the algorithm's.
"""

from dataclasses import dataclass
from typing import Any

from ding.config.settings import Section, default, setting

DEFAULT_EPOCHS = 100


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(Section):
    """Such an algorithm takes steps of its own only if `online` is set."""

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
    data_path: Any = default(None, "The recorded steps: anything that `load_demos` reads.")
    obs_norm: bool = default(True, "Standardise observations by the dataset's statistics, clipped to ±10.")
    update_per_collect: int = default(20, "Updates in a round.")
    n_sample: int = default(20, "With `online`, the env steps in a round.")
    random_collect_size: int = default(0, "With `online`, env steps before the next update.")

    @property
    def is_offline(self) -> bool:
        return not self.online

    @property
    def expects_dataset(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class OfflineActorCriticSettings(OfflineSettings):
    actor_size: int = default(256)
    critic_size: int = default(256)
