"""What users call. A config is a (main_config, create_config) pair, or the path of a config file."""

import importlib
from typing import TYPE_CHECKING, Any

from ding.core.aliases import ENTRY_MODULES, alias_modules

if TYPE_CHECKING:
    from ding.entry.applications import (
        collect_demo_data,
        collect_episodic_demo_data,
        episode_to_transitions,
        episode_to_transitions_filter,
        eval,
        load_policy,
    )
    from ding.entry.datasets import (
        serial_pipeline_bco,
        serial_pipeline_dqfd,
        serial_pipeline_offline,
        serial_pipeline_r2d3,
        serial_pipeline_sqil,
    )
    from ding.entry.imitation import imitate, serial_pipeline_bc, serial_pipeline_gail
    from ding.entry.recording import record_demos
    from ding.entry.teaching import (
        collect_episodic_demo_data_for_trex,
        serial_pipeline_dagger,
        serial_pipeline_guided_cost,
        serial_pipeline_preference_based_irl,
        serial_pipeline_preference_based_irl_onpolicy,
        trex_collecting_data,
    )
    from ding.entry.training import (
        serial_pipeline,
        serial_pipeline_llm,
        serial_pipeline_ngu,
        serial_pipeline_onpolicy,
        serial_pipeline_reward_model,
        serial_pipeline_reward_model_offpolicy,
        serial_pipeline_reward_model_onpolicy,
    )
    from ding.pipeline.callback import Callback
    from ding.pipeline.trainer import Trainer

__all__ = [
    "Callback",
    "Trainer",
    "collect_demo_data",
    "collect_episodic_demo_data",
    "collect_episodic_demo_data_for_trex",
    "episode_to_transitions",
    "episode_to_transitions_filter",
    "eval",
    "imitate",
    "load_policy",
    "record_demos",
    "serial_pipeline",
    "serial_pipeline_bc",
    "serial_pipeline_bco",
    "serial_pipeline_dagger",
    "serial_pipeline_dqfd",
    "serial_pipeline_gail",
    "serial_pipeline_guided_cost",
    "serial_pipeline_llm",
    "serial_pipeline_ngu",
    "serial_pipeline_offline",
    "serial_pipeline_onpolicy",
    "serial_pipeline_preference_based_irl",
    "serial_pipeline_preference_based_irl_onpolicy",
    "serial_pipeline_r2d3",
    "serial_pipeline_reward_model",
    "serial_pipeline_reward_model_offpolicy",
    "serial_pipeline_reward_model_onpolicy",
    "serial_pipeline_sqil",
    "trex_collecting_data",
]


alias_modules(__name__, ENTRY_MODULES)


def __getattr__(name: str) -> Any:
    """The functions are imported on first use, so that `ding --help` does not wait for torch."""
    for part in (
        ("training", "applications", "imitation", "recording", "teaching", "datasets") if name in __all__ else ()
    ):
        if hasattr(module := importlib.import_module(f"ding.entry.{part}"), name):
            return getattr(module, name)
    raise AttributeError(f"ding.entry has no {name!r}. It has: {', '.join(__all__)}.")
