"""Pictures of an env, also where there is no display.

Without one, MuJoCo's default backend fails: the first time with an error, and the second time by aborting the process.
"""

import importlib
import os
import subprocess
import sys
from functools import cache
from typing import Any

import gymnasium as gym

_TRIAL = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).close()"
_READ_BACKEND_ON_IMPORT = ("dm_control._render", "mujoco.gl_context", "mujoco.rendering.classic.gl_context")
_mujoco_has_failed = False


def picture(env: gym.Env) -> Any:
    """What `env.render()` draws. Where it cannot draw, this raises an error, however often it is called."""
    global _mujoco_has_failed
    if not _mujoco_has_failed:
        choose_mujoco_backend()
        try:
            if (frame := env.render()) is None:
                raise NotImplementedError("the env draws no pictures")
            return frame
        except getattr(sys.modules.get("mujoco"), "FatalError", ()):
            _mujoco_has_failed = True
    raise RuntimeError("MuJoCo cannot render here. Install EGL or OSMesa, and set MUJOCO_GL to egl or osmesa")


def choose_mujoco_backend() -> None:
    """If MuJoCo is in use and `MUJOCO_GL` is unset, set it to a backend that works on this machine."""
    if sys.platform != "linux" or "mujoco" not in sys.modules or "MUJOCO_GL" in os.environ:
        return
    if (backend := _working_backend()) not in (None, "glfw"):
        os.environ["MUJOCO_GL"] = backend
        for module in filter(None, map(sys.modules.get, _READ_BACKEND_ON_IMPORT)):
            importlib.reload(module)


@cache
def _working_backend() -> Any:
    """Each is tried in a process of its own, since a process has only one try."""
    for backend in ("glfw", "egl", "osmesa"):
        variables = os.environ | {"MUJOCO_GL": backend}
        if not subprocess.run([sys.executable, "-P", "-c", _TRIAL], env=variables, capture_output=True).returncode:
            return backend
    return None
