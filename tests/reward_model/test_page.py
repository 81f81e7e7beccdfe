"""The labelling page: its server, and the page itself in a real browser."""

import io
import json
import re
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from ding.config.files import as_source
from ding.entry import Trainer
from ding.reward_model.comparison.labels import Labels
from tests.helpers import ROOT, pair
from tests.reward_model.helpers import section

pytest.importorskip("flask")
PROMPT = "Which is <b>better</b>? <script>alert(1)</script>"


def config(env="Line-v0", **settings):
    model = section("preference", teacher="page", questions=2, labels=6, prompt=PROMPT, **settings)
    return pair("dqn", env, {"policy.executor": "eager", "reward_model": model, "max_env_step": 200})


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
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_a_person_labels_undoes_reloads_and_survives_a_kill(monkeypatch):
    browsers = pytest.importorskip("playwright.sync_api")
    expect = browsers.expect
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
        with browsers.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
            page, phone = browser.new_page(), browser.new_page(viewport={"width": 340, "height": 640})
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
