"""Keys of DI-engine's that no part here declares. Its stock configs hold some, and its compiled ones hold them all."""

from math import inf
from typing import Any

_RING, _COLLECTOR = "policy.other.replay_buffer", "policy.collect.collector"

NO_EFFECT = (
    "world_model",  # a config that has one is refused for training
    # Bookkeeping, logs, and how work is shared out.
    *(f"env.manager.{key}" for key in ("type", "import_names", "retry_type", "retry_waiting_time", "copy_on_get")),
    *(f"env.manager.{key}" for key in ("context", "wait_num", "step_wait_timeout", "connect_timeout")),
    *("env.collector_batch_size", "env.evaluator_batch_size", "policy.transition_with_policy_data"),
    *("policy.learn.learner.dataloader", "policy.learn.learner.log_policy", "policy.learn.show_accuracy"),
    *(f"{_COLLECTOR}.{key}" for key in ("type", "import_names", "deepcopy_obs", "transform_obs", "get_train_sample")),
    *(f"policy.eval.evaluator.{key}" for key in ("multi_gpu", "figure_path")),
    *(f"{_RING}.{key}" for key in ("type", "import_names", "deepcopy", "enable_track_used_data", "monitor")),
    *(f"{_RING}.{key}" for key in ("periodic_thruput_seconds", "train_iter_per_log")),
    *(f"{_RING}.thruput_controller.{key}" for key in ("window_seconds", "sample_min_limit_ratio")),
    "policy.traj_len_inf",
    # What the env says for itself.
    *("policy.action_space", "policy.action_shape", "policy.continuous"),
    *("policy.model.agent_obs_shape", "policy.model.global_obs_shape"),
    # What a script hands to an entry that records an expert.
    *("policy.collect.collect_count", "policy.other.eps.collect"),
)
"""They cannot change a result."""

FIXED: dict[str, Any] = {
    "env.manager.episode_num": inf,
    "policy.bp_update_sync": True,
    "policy.reward_batch_norm": False,
    "policy.nstep_return": False,
    "policy.priority": False,
    "policy.random_collect_size": 0,
    "policy.priority_IS_weight": False,
    "policy.learn.ce_label_smooth": False,
    "policy.learn.init_w": 3e-3,
    "policy.learn.learner.train_iterations": 1e9,
    "policy.learn.log_space": True,
    "policy.learn.weight_decay": 0,
    "policy.collect.noise": False,
    f"{_COLLECTOR}.reward_shaping": False,
    f"{_RING}.priority": False,
    f"{_RING}.priority_IS_weight": False,
    f"{_RING}.max_use": inf,
    f"{_RING}.max_staleness": inf,
    f"{_RING}.thruput_controller.push_sample_rate_limit.max": inf,
    f"{_RING}.thruput_controller.push_sample_rate_limit.min": 0,
}
"""They are accepted at DI-engine's default, which asks for nothing."""
