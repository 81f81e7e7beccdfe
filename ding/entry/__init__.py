"""The functions that users call. Each takes a (main_config, create_config) pair, or the path of a config file."""

from ding.entry.applications import collect_demo_data, collect_episodic_demo_data, eval
from ding.entry.imitation import serial_pipeline_bc, serial_pipeline_gail
from ding.entry.training import (
    serial_pipeline,
    serial_pipeline_onpolicy,
    serial_pipeline_reward_model,
    serial_pipeline_reward_model_offpolicy,
    serial_pipeline_reward_model_onpolicy,
)

__all__ = [
    "collect_demo_data",
    "collect_episodic_demo_data",
    "eval",
    "serial_pipeline",
    "serial_pipeline_bc",
    "serial_pipeline_gail",
    "serial_pipeline_onpolicy",
    "serial_pipeline_reward_model",
    "serial_pipeline_reward_model_offpolicy",
    "serial_pipeline_reward_model_onpolicy",
]
