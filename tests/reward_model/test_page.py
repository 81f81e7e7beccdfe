"""The labelling page: its server, and the page itself in a real browser."""

import io
import json
import re
import sqlite3
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from ding.config.files import as_source
from ding.core.spaces import image_shape
from ding.entry import Trainer
from ding.reward_model.comparison.labels import Labels
from ding.utils import InputError
from tests.helpers import ROOT, pair
from tests.report.browser import PHONE, chromium
from tests.reward_model.helpers import section

pytest.importorskip("flask")
PROMPT = "Which is <b>better</b>? <script>alert(1)</script>"


def config(env="Line-v0", policy="dqn", **settings):
    model = section("preference", teacher="page", questions=2, labels=6, prompt=PROMPT, **settings)
    return pair(policy, env, {"policy.executor": "eager", "reward_model": model, "max_env_step": 200})


def send(trainer, path, body=None, token=None, **headers):
    root, _, own = trainer.reward_model.teacher.address.partition("/?token=")
    content = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"} | headers
    request = urllib.request.Request(f"{root}{path}?token={own if token is None else token}", content, headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read() if "clip" in path else json.load(response)
    except urllib.error.HTTPError as error:
        error.close()
        return error.code


def test_the_server_refuses_what_is_not_from_its_own_page():
    with Trainer(config()) as trainer:
        trainer.step()
        answer = {"question": 1, "choice": "left"}
        assert send(trainer, "/answer", answer, token="wrong") == send(trainer, "/clip/1/0", token="") == 403
        assert send(trainer, "/answer", answer, Origin="http://localhost:1") == 403
        assert send(trainer, "/answer", answer, Host="elsewhere.invalid") == 400
        assert send(trainer, "/answer", answer | {"more": "x" * 2000}) == 413
        assert send(trainer, "/answer", {"question": 1, "choice": "best"}) == 400
        assert send(trainer, "/state")["done"] == 0
        assert [send(trainer, "/answer", answer | {"choice": side})["saved"] for side in ("right", "left")] == [
            True,
            False,
        ]
        assert trainer.reward_model.teacher.labels.answers() == [(1, 1.0)]


@pytest.mark.parametrize(("env", "frames"), [("CartPole-v1", 4), ("Line-v0", 1)])
def test_a_clip_is_a_film_or_else_a_plot(env, frames, caplog):
    with Trainer(config(env)) as trainer:
        trainer.step()
        clips = [
            Image.open(io.BytesIO(send(trainer, f"/clip/{question}/{side}"))) for question in (1, 2) for side in (0, 1)
        ]
    assert max(clip.n_frames for clip in clips) in range(min(frames, 2), frames + 1)  # equal frames are merged
    assert ("shown as plots" in caplog.text) == (frames == 1)


@pytest.mark.parametrize("view", ["channels last", "channels first", "grey", "float image"])
def test_an_env_that_only_observes_images_is_shown_by_those(view):
    settings = config("Views-v0")
    settings[0]["env"]["env_kwargs"] = {"view": view}
    with Trainer(settings) as trainer:
        trainer.step()
        clip = Image.open(io.BytesIO(send(trainer, "/clip/1/0")))
        height, width = image_shape(trainer.policy.spec.observation_space)[1:]
        shown = trainer.reward_model.teacher.labels.pair(1)["next_obs"][0, 0]
    assert clip.width / clip.height == width / height
    assert np.mean(clip.convert("L")) / 255 == pytest.approx(shown.mean() / shown.max(), abs=0.05)


def test_the_text_of_a_plot_names_a_dicts_parts_and_can_be_read_on_a_phone(monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *args, **kw: figures.append(self) or save(self, *args, **kw))
    with Trainer(config("dizoo.toy:Reach-v0", "sac")) as trainer:
        trainer.step()
    texts = [text for text in figures[0].findobj(Text) if text.get_text()]
    assert {"goal 0", "position 1", "velocity 0", "action 1"} <= {text.get_text() for text in texts}
    pixels_a_point = 149 / (72 * figures[0].get_figwidth())  # a clip's width on a screen of 340 pixels
    assert min(text.get_fontsize() for text in texts) * pixels_a_point > 11


def test_a_run_resumes_after_an_undo_but_not_after_its_file_is_edited():
    with Trainer(settings := config()) as trainer:
        trainer.step()
        for question in (1, 2):
            send(trainer, "/answer", {"question": question, "choice": "left"})
        trainer.run(max_env_step=64)
        for choice in ("undo", "right"):
            send(trainer, "/answer", {"question": 2, "choice": choice})
    settings[0]["policy"]["learn"]["resume_training"] = True
    with Trainer(settings) as trainer:
        assert send(trainer, "/state")["done"] == 2
    with closing(sqlite3.connect("run/labels.db")) as database:
        database.executescript("UPDATE questions SET label = 1 WHERE id = 1")
    with pytest.raises(InputError, match="not those that the run learned from"), Trainer(settings):
        pass


def test_training_goes_on_for_two_sets_of_questions_and_then_waits():
    def answer_once_it_waits():
        while (state := send(trainer, "/state"))["status"] != "waiting":
            threading.Event().wait(0.05)
        seen.append((trainer.train_iter, state["left"], len(trainer.reward_model.teacher.labels)))
        for question in (1, 2, 3, 4):
            send(trainer, "/answer", {"question": question, "choice": "equal"})

    seen = []
    with Trainer(config()) as trainer:
        (person := threading.Thread(target=answer_once_it_waits, daemon=True)).start()
        trainer.run(max_env_step=96)
        person.join()
    assert seen == [(9, 6, 4)]


@pytest.mark.exhaustive
def test_a_person_labels_undoes_reloads_and_survives_a_kill(monkeypatch):
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=60_000)
    Path("c.py").write_text(as_source(*config("CartPole-v1")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    runs = []

    def start():
        command = [sys.executable, "-m", "ding.entry", "-c", "c.py", "--resume"]
        runs.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return next(found[0] for line in runs[-1].stderr if (found := re.search(r"http://\S+", line)))

    def press(page, key, done):
        expect(page.get_by_role("button", name="Undo" if key == "u" else "Left")).to_be_enabled()
        page.keyboard.press(key)
        page.keyboard.press(key)  # a double press
        expect(page.locator("#count")).to_have_text(f"{done} done, {6 - done} left")

    try:
        with chromium() as browser:
            page, phone = browser.new_page(), browser.new_page(viewport=PHONE)
            page.goto(address := start())
            phone.goto(address)
            expect(page.locator("h1")).to_have_text(PROMPT)
            press(page, "ArrowLeft", 1)
            press(page, "ArrowLeft", 2)
            press(page, "u", 1)
            page.reload()
            press(page, "ArrowRight", 2)
            expect(phone.locator("#count")).to_have_text("2 done, 4 left")
            press(phone, "ArrowUp", 3)
            assert phone.evaluate("document.documentElement.scrollWidth") <= 340
            runs[0].kill()
            expect(page.locator("#status")).to_contain_text("Stopped")

            page.goto(start())
            for done, key in enumerate(("ArrowDown", "ArrowLeft", "ArrowRight"), 4):
                press(page, key, done)
            expect(page.locator("#status")).to_have_text("Finished")
        assert runs[1].wait(60) == 0
    finally:
        for run in runs:
            run.kill()
            run.communicate()
    with closing(Labels(Path("run/labels.db"))) as labels:
        assert (labels.answers(), len(labels)) == (list(enumerate([0, 1, 0.5, None, 0, 1], 1)), 6)
