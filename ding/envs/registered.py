"""Makes envs from Gymnasium ids, retired ones included."""

import importlib
import warnings
from typing import Any

import gymnasium as gym

_MUJOCO = ("Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Reacher", "InvertedPendulum", "InvertedDoublePendulum")
_SUCCESSORS: dict[str, tuple[str, dict[str, Any]]] = {
    "Pendulum-v0": ("Pendulum-v1", {}),
    **{f"{name}-v2": (f"{name}-v3", {}) for name in ("LunarLander", "LunarLanderContinuous", "CarRacing")},
    **{f"{name}-v{n}": (f"{name}-v4", {}) for name in (*_MUJOCO, "Humanoid", "HumanoidStandup") for n in (2, 3)},
    **{f"Ant-v{n}": ("Ant-v4", {"use_contact_forces": True}) for n in (2, 3)},
}
_EXTRAS = {
    **dict.fromkeys(["box2d", "swig"], "box2d"),
    **dict.fromkeys(["mujoco", "imageio"], "mujoco"),
    **dict.fromkeys(["ale_py", "opencv", "cv2"], "atari"),
    "minigrid": "minigrid",
}


def successor(env_id: str) -> tuple[str, dict[str, Any]]:
    """The nearest version with the same spaces, and the arguments that it needs for that. Most ids are their own."""
    return _SUCCESSORS.get(env_id, (env_id, {}))


def make(env_id: str, **arguments: Any) -> gym.Env:
    current, needed = successor(env_id)
    import_family(env_id)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is out of date")
        return gym.make(current, **{"disable_env_checker": True, **needed, **arguments})


def import_family(env_id: str) -> None:
    """Atari's and MiniGrid's ids exist only once their packages are imported."""
    if module := env_id.rpartition(":")[0]:
        importlib.import_module(module)
    elif env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        importlib.import_module("ale_py")
    elif env_id.startswith(("MiniGrid-", "BabyAI-")):
        importlib.import_module("minigrid")


def install_hint(error: BaseException) -> str:
    """A sentence that names the extra, where a missing simulator is the cause."""
    if not isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        return ""
    extra = next((extra for word, extra in _EXTRAS.items() if word in str(error).lower()), None)
    return f" Install the '{extra}' extra: pip install 'ding-rl[{extra}]'." if extra else ""
