"""`ding -m play`: a person plays an env from the keyboard, on Gymnasium's own `play`, and is recorded."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from ding.core.errors import InputError
from ding.entry.recording import checked_action, require_recordable, saved
from ding.envs.recording import Recording, plain_env
from ding.utils.extras import import_extra
from ding.utils.log import logger

NO_KEY = "none"
_OLD_ARROWS = {273: "up", 274: "down", 275: "right", 276: "left"}  # pygame 1's codes, which MountainCar still gives
_AXES = (("left", "right"), ("down", "up"), ("a", "d"), ("s", "w"))

Keys = dict[str, Any]
"""Actions, by pygame's names for keys. Keys that are held together are joined by "+"."""


def play(env_id: str, file: Path, episodes: int | None, seed: int, keys: Any, fps: int | None) -> None:
    """The file is written after each episode. Without an action for `NO_KEY`, the env waits for a key."""
    if file.exists():
        raise InputError(f"{file} exists, and is not written over. Choose a new name: a folder of files loads as one.")
    pygame = import_extra("pygame", "video", "-m play")
    from gymnasium.utils.play import play as play_in_window

    def on_episode() -> None:
        saved(recording, file, keep_earlier=len(recording.episodes) == 1)
        if len(recording.episodes) == episodes:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    with plain_env(env_id, render_mode="rgb_array") as env:
        require_recordable(env, file)
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(f"The env {env_id} draws no pictures, so it cannot be played.")
        pygame.display.init()
        actions = _actions(env, _usual_keys(env, pygame) if keys is None else keys)
        codes = {_codes(name, pygame): action for name, action in actions.items() if name != NO_KEY}
        logger.info("Keys and their actions: %s. Escape ends the recording.", _listed(actions))
        recording = Recording(env, seed, on_episode)
        play_in_window(
            recording,
            fps=fps or round(env.metadata.get("render_fps", 30)),
            keys_to_action=codes,
            noop=actions.get(NO_KEY, next(iter(actions.values()))),
            wait_on_player=NO_KEY not in actions,
        )
    if not recording.episodes:
        logger.warning("No episode was played to its end, so nothing was written.")


def _usual_keys(env: gym.Env, pygame: Any) -> Keys:
    space = env.action_space
    if env.has_wrapper_attr("get_keys_to_action"):
        usual: Keys = {NO_KEY: int(space.start)} if isinstance(space, Discrete) else {}
        for keys, action in env.get_wrapper_attr("get_keys_to_action")().items():
            held = filter(None, keys if isinstance(keys, tuple) else [keys])
            names = [key if isinstance(key, str) else _OLD_ARROWS.get(key) or pygame.key.name(key) for key in held]
            usual["+".join(names) or NO_KEY] = action
        return usual
    if isinstance(space, Discrete) and space.n <= 10:
        arrows = {2: ["left", "right"], 3: ["left", "down", "right"]}.get(int(space.n), [])
        return {
            key: int(space.start) + place
            for keys in (arrows, "0123456789"[: space.n])
            for place, key in enumerate(keys)
        }
    if isinstance(space, Box) and space.is_bounded() and (size := space.low.size) <= len(_AXES):
        levels = np.stack([space.low, np.zeros_like(space.low).clip(space.low, space.high), space.high]).reshape(3, -1)
        return {
            "+".join(_AXES[axis][level // 2] for axis, level in enumerate(choice) if level != 1) or NO_KEY: levels[
                choice, range(size)
            ]
            for choice in itertools.product(range(3), repeat=size)
        }
    raise InputError(f"""There are no usual keys for {space}. Give them, as in --keys '{{"left": 0, "none": 1}}'.""")


def _actions(env: gym.Env, keys: Any) -> Keys:
    space, actions = env.action_space, {}
    if not isinstance(keys, Mapping) or not keys.keys() - {NO_KEY}:
        raise InputError(
            f"""--keys takes a dict of keys and actions, as in '{{"left": 0, "right": 1}}', not {keys!r}."""
        )
    for name, given in keys.items():
        try:
            action = checked_action(given, space)
        except InputError:
            action = None
        if action is None or (isinstance(space, Box) and action.astype(space.dtype) not in space):
            raise InputError(f"--keys gives {given!r} for {name!r}, but the env acts in {space}.")
        actions[str(name)] = action.astype(space.dtype or action.dtype) if action.ndim else int(action)
    return actions


def _codes(name: str, pygame: Any) -> tuple[int, ...]:
    try:
        return tuple(pygame.key.key_code(key.strip() or "space") for key in name.split("+"))
    except ValueError:
        raise InputError(f"--keys names {name!r}, which is not a key such as a, 1, left or space.") from None


def _listed(actions: Keys) -> str:
    return ", ".join(f"{name} {np.asarray(action).tolist()}" for name, action in actions.items() if "+" not in name)
