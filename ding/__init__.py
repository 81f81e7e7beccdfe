"""Config-driven reinforcement and imitation learning. Start at `ding.entry`."""

import os

__version__ = "0.1.0"

_NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_ERROR_REPORTING": "false",
}
"""These libraries report to their makers unless they are told not to, before they are imported."""

for _name, _value in _NO_TELEMETRY.items():
    os.environ.setdefault(_name, _value)
