"""The command line's modes for demonstrations: `inspect` and `play`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ding.builder.experiment import bind_experiment
from ding.cli.play import play
from ding.config.files import dotted, load_pair, parse_value
from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.data.demos.checks import fit_to_env
from ding.data.demos.loading import load_demos, name_of
from ding.envs.petting_zoo import is_team_id
from ding.report.demos import PICTURE_SUFFIXES, describe_demos, describe_review, draw_demos
from ding.utils.files import require_writable, user_path


def record(env: str, output: str, episodes: int | None, seeds: Sequence[int], keys: str, fps: int | None) -> None:
    if not (env and output) or len(seeds) > 1 or episodes == 0:
        raise InputError("-m play takes -e ENV_ID and --output PATH, and may take one seed and --episodes from 1 up.")
    play(env, user_path(output), episodes, seeds[0] if seeds else 0, keys and parse_value(keys), fps)


def inspect(paths: Sequence[str], **options: Any) -> None:
    if not (paths := [*paths, *filter(None, [options["demos"]])]):
        raise InputError("-m inspect takes the path of the demonstrations.")
    picture = user_path(options["output"] or f"{user_path(paths[0]).absolute().stem}_inspect.png")
    if picture.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"--output is the picture, so it must end in one of {', '.join(PICTURE_SUFFIXES)}.")
    require_writable(picture)
    pair = _config(options)
    in_config = dotted(pair[0]) if pair else {}
    columns = (pair[0].get("reward_model") or {}).get("columns") if pair else None
    columns = parse_value(options["columns"]) if options["columns"] else columns
    state_only = options["state_only"] or bool(in_config.get("reward_model.state_only"))
    demos = loaded = load_demos(paths, columns=columns, trust_pickle=options["trust"], state_only=True)
    spec, name = pair and _env_spec(pair), name_of(paths)
    try:
        if spec:
            if not (demos.action.size or state_only):
                raise InputError(f"{name} has no action column. Name it with --columns, or add --state-only.")
            fitted = fit_to_env(demos, spec, name, state_only)
            demos = replace(fitted, obs=demos.obs, action=demos.action)  # the env's ends, and the file's values
    finally:  # demonstrations that do not fit are the ones most worth looking at
        click.echo(f"{name}: {describe_demos(demos)}")
        click.echo(describe_review(loaded))  # numbered as load_demos has them, though an env may part episodes
        draw_demos(demos, name_of([Path(path).absolute().name for path in paths]), picture)
        click.echo(f"Wrote {picture}.")
    click.echo(
        f"They fit the env {spec.name}." if spec else "To check them against an env, add -e ENV_ID or -c CONFIG."
    )


def _config(options: dict[str, Any]) -> Any:
    """A config pair that names the env, or None."""
    if options["config"]:
        return load_pair(options["config"], options["trust"])
    create = {
        "env": {"type": "pettingzoo" if is_team_id(options["env"] or "") else "gymnasium"},
        "policy": {"type": "ppo"},
    }
    return options["env"] and ({"env": {"env_id": options["env"]}}, create)


def _env_spec(pair: Any) -> EnvSpec:
    experiment = bind_experiment(pair, with_reward_model=False)
    if experiment.policy_class.data == "prompts":
        raise InputError("The config is a language model's, which has no env.")
    return experiment.env.probe()
