"""Filming a MuJoCo env on a machine with no display, where a second try at rendering would abort the process."""

import io
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from ding.config.files import as_source
from ding.reward_model.comparison.labels import Labels
from tests.helpers import ROOT, pair
from tests.reward_model.helpers import section

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
HEADLESS = {name: value for name, value in os.environ.items() if not name.endswith(("DISPLAY", "MUJOCO_GL"))}


def python(code, **variables):
    variables = HEADLESS | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("env", "module", "backend"),
    [
        ("Reacher-v5", "mujoco", "glfw"),
        pytest.param("Reacher-v5", "mujoco", None, marks=pytest.mark.exhaustive),
        pytest.param("dmc/cartpole_swingup-v0", "dm_control", "glfw", marks=pytest.mark.exhaustive),
        pytest.param("dmc/cartpole_swingup-v0", "dm_control", None, marks=pytest.mark.exhaustive),
    ],
)
def test_without_a_display_a_run_films_where_it_can_and_else_plots(env, module, backend):
    for name in (module, "flask", "imageio"):
        pytest.importorskip(name)
    if backend is None and python("import mujoco.egl; mujoco.egl.GLContext(8, 8)", MUJOCO_GL="egl").returncode:
        pytest.skip("this machine has no EGL")
    model = section("preference", teacher="page", questions=2)
    settings = {"policy.executor": "eager", "reward_model": model, "env.video_episodes": 1, "env.max_eval_steps": 3}
    Path("c.py").write_text(as_source(*pair("sac", env, settings)))
    code = "from ding.entry import serial_pipeline; serial_pipeline('c.py', max_env_step=32)"
    done = python(code, **({"MUJOCO_GL": backend} if backend else {}))
    assert done.returncode == 0, done.stderr
    with closing(Labels(Path("run/labels.db"))) as labels:
        clips = [Image.open(io.BytesIO(labels.clip(question, side))) for question in (1, 2) for side in (0, 1)]
    can_film = backend is None
    assert {clip.n_frames > 1 for clip in clips} == {can_film}
    assert any(Path("run/videos").glob("*/episode_*")) == can_film
    assert ("set MUJOCO_GL" in done.stderr) != can_film
