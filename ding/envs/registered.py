"""Makes envs from Gymnasium ids, retired ones included."""

import importlib
import pickle
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs import registration

_MUJOCO = ("Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Reacher", "InvertedPendulum", "InvertedDoublePendulum")
_SUCCESSORS: dict[str, tuple[str, dict[str, Any]]] = {
    "Pendulum-v0": ("Pendulum-v1", {}),
    **{f"{name}-v2": (f"{name}-v3", {}) for name in ("LunarLander", "LunarLanderContinuous", "CarRacing")},
    **{f"{name}-v{n}": (f"{name}-v4", {}) for name in (*_MUJOCO, "Humanoid", "HumanoidStandup") for n in (2, 3)},
    **{f"Ant-v{n}": ("Ant-v4", {"use_contact_forces": True}) for n in (2, 3)},
}
_ROBOTICS = ("Fetch", "HandReach", "HandManipulate", "AdroitHand", "FrankaKitchen", "PointMaze_", "AntMaze_")
_EXTRAS = {
    "gymnasium_robotics": "robotics",
    **dict.fromkeys(["box2d", "swig"], "box2d"),
    **dict.fromkeys(["mujoco", "imageio"], "mujoco"),
    **dict.fromkeys(["ale_py", "opencv", "cv2"], "atari"),
    "minigrid": "minigrid",
    "dm_control": "dmc",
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


def listing(env_id: str) -> registration.EnvSpec:
    """What `make` finds in Gymnasium's registry for this id. No version means the newest."""
    import_family(env_id)
    namespace, name, version = registration.parse_env_id(successor(env_id)[0].rpartition(":")[2])
    version = registration.find_highest_version(namespace, name) if version is None else version
    return gym.spec(registration.get_env_id(namespace, name, version))


class Registrations:
    """Carries Gymnasium's registry to a worker that is not forked, and so has not run the user's script or config.

    All ids travel, since one env may make another. Only pickling this object does any work.
    """

    def __init__(self, env_id: str) -> None:
        self._env_id = env_id
        self._pickled: list[bytes] = []

    def __getstate__(self) -> dict[str, Any]:
        pickled = []
        for spec in gym.registry.values():
            with suppress(Exception):  # an id that cannot travel may be unused, or be registered there by an import
                if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                    creator: Any = registration.load_env_creator(spec.entry_point)
                    spec = replace(spec, entry_point=creator)
                pickled.append(cloudpickle.dumps(spec))
        return {"_env_id": self._env_id, "_pickled": pickled}

    def install(self) -> None:
        if self._pickled:
            import_family(self._env_id)  # first, or it would warn that its ids are taken
        specs = []
        for pickled in self._pickled:
            with suppress(Exception):
                specs.append(pickle.loads(pickled))
        gym.registry.update({spec.id: spec for spec in specs})


def import_family(env_id: str) -> None:
    """The ids of these families exist only once their modules are imported."""
    if module := env_id.rpartition(":")[0]:
        importlib.import_module(module)
    elif env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        importlib.import_module("ale_py")
    elif env_id.startswith(("MiniGrid-", "BabyAI-")):
        importlib.import_module("minigrid")
    elif env_id.startswith(_ROBOTICS) and env_id not in gym.registry:
        importlib.import_module("gymnasium_robotics")
    elif env_id.startswith("dmc/"):
        importlib.import_module("ding.envs.dmc")


def install_hint(error: BaseException) -> str:
    """A sentence that names the extra, where a missing simulator is the cause."""
    if not isinstance(error, ImportError | gym.error.DependencyNotInstalled):
        return ""
    extra = next((extra for word, extra in _EXTRAS.items() if word in str(error).lower()), None)
    stop = "" if str(error).endswith(".") else "."
    return f"{stop} Install the '{extra}' extra: pip install 'ding-rl[{extra}]'." if extra else ""
