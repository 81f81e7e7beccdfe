"""The command line: `python -m ding.entry`, or `ding`."""

import sys
from pathlib import Path
from typing import Any

import click

from ding import __version__, entry
from ding.config.files import NamedPair, load_pair, parse_value, set_key
from ding.utils.errors import InputError, RunError

TRAINING_MODES = {
    "serial": entry.serial_pipeline,
    "serial_onpolicy": entry.serial_pipeline_onpolicy,
    "serial_reward_model": entry.serial_pipeline_reward_model,
}


class _Count(click.ParamType):
    """A whole number, which may be written as 1e5."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = parse_value(str(value))
        if not isinstance(number, int | float) or number < 0 or not float(number).is_integer():
            self.fail(f"{value!r} is not a whole number.", param, ctx)
        return int(number)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("-c", "--config", required=True, metavar="FILE", help="A .py, .yaml or .json config.")
@click.option(
    "-m", "--mode", type=click.Choice([*TRAINING_MODES, "eval", "collect"]), default="serial", show_default=True
)
@click.option("-s", "--seed", "seeds", type=_Count(), multiple=True, default=[0], help="Repeat it to train several.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Set a dotted key of the main config.")
@click.option("--train-iter", type=_Count(), help="Stop after this many updates, or the config's if fewer.")
@click.option("--env-step", type=_Count(), help="Stop after this many env steps, or the config's if fewer.")
@click.option("--exp-name", metavar="FOLDER", help="Where the run is written.")
@click.option("--load-path", metavar="FILE", help="The checkpoint to evaluate, to record, or to start training from.")
@click.option("--count", type=_Count(), help="With -m collect: steps to record.")
@click.option("--episodes", type=_Count(), help="With -m collect: whole episodes to record.")
@click.option("--output", metavar="FILE", help="With -m collect: the .npz or .pkl to write.")
@click.version_option(__version__, "-v", "--version", prog_name="ding")
def main(config: str, mode: str, seeds: tuple[int, ...], overrides: tuple[str, ...], **options: Any) -> None:
    """Train, evaluate or record the policy that a config describes.

    Exit status: 0 done, 1 a failed run, 2 bad input, 130 interrupted.
    """
    if "" not in sys.path:
        sys.path.append("")  # the `ding` script finds modules in the current folder, as `python -m` does
    try:
        pair = _configured(config, overrides)
        if mode == "collect":
            _collect(pair, seeds, **options)
        elif any(options[name] is not None for name in ("count", "episodes", "output")):
            raise InputError("--count, --episodes and --output go with -m collect.")
        elif mode == "eval":
            for seed in seeds:
                click.echo(entry.eval(pair, seed, load_path=options["load_path"]))
        else:
            _train(pair, mode, seeds, **options)
    except (InputError, RunError) as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)


def _configured(config: str, overrides: tuple[str, ...]) -> NamedPair:
    pair = load_pair(config)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, not {override!r}.")
        # A path stays text even where it looks like a number.
        set_key(pair[0], key.strip(), text if key.endswith(("_path", "exp_name")) else parse_value(text))
    return pair


def _train(pair: NamedPair, mode: str, seeds: tuple[int, ...], **options: Any) -> None:
    main_config = pair[0]
    if options["load_path"]:
        set_key(main_config, "policy.learn.learner.hook.load_ckpt_before_run", options["load_path"])
    if options["exp_name"]:
        main_config["exp_name"] = options["exp_name"]
    parent = main_config.get("exp_name") or f"{Path(pair.source).stem}_result"
    for seed in seeds:
        if len(seeds) > 1:
            main_config["exp_name"] = f"{parent}/seed{seed}"
        TRAINING_MODES[mode](pair, seed, max_train_iter=options["train_iter"], max_env_step=options["env_step"])


def _collect(pair: NamedPair, seeds: tuple[int, ...], count: int | None, episodes: int | None, **options: Any) -> None:
    if (count is None) == (episodes is None) or len(seeds) > 1:
        raise InputError("-m collect takes one seed, and either --count or --episodes.")
    collect = entry.collect_demo_data if episodes is None else entry.collect_episodic_demo_data
    collect(pair, seeds[0], count or episodes or 0, options["output"], state_dict_path=options["load_path"])
