"""The command line: `python -m ding.entry`, or `ding`. It imports nothing heavy until the flags are read."""

import os
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any

import click

from ding import __version__

TRAINING_MODES = (
    "serial",
    "serial_onpolicy",
    "serial_reward_model",
    "serial_gail",
    "serial_trex",
    "serial_trex_onpolicy",
    "serial_offline",
    "serial_sqil",
    "serial_dqfd",
    "serial_ngu",
    "imitate",
)
MODES = (*TRAINING_MODES, "eval", "collect", "export", "report", "inspect", "play")


class _Count(click.ParamType):
    """A whole number, which may be written as 1e5."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with suppress(ArithmeticError, ValueError):
            if (number := Decimal(str(value))) == int(number) >= 0:
                return int(number)
        self.fail(f"{value!r} is not a whole number.", param, ctx)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.argument("run_dirs", nargs=-1, metavar="[PATH]...")
@click.option("-c", "--config", metavar="FILE", help="A .py, .yaml or .json config, or a checkpoint for its own.")
@click.option("-e", "--env", metavar="NAME", help="A Gymnasium id. With -p, a stock config's env.")
@click.option("-p", "--policy", metavar="NAME", help="With -e, in place of -c: the stock config for this policy.")
@click.option(
    "-m", "--mode", type=click.Choice(MODES), default="serial", help="What to do. By default, `serial`, which trains."
)
@click.option(
    "-s",
    "--seed",
    "seeds",
    type=_Count(),
    multiple=True,
    default=[0],
    help="The seed, by default the config's or 0. Give it several times to train one run for each.",
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Set a dotted key of the main config.")
@click.option("--sweep", "sweeps", multiple=True, metavar="KEY=A,B,C", help="Train with each value. Repeatable.")
@click.option(
    "--jobs", type=click.IntRange(1), help="How many runs of a grid train at once. By default, one for each core."
)
@click.option(
    "--ray",
    is_flag=False,
    flag_value="",
    metavar="[ADDRESS]",
    help="Run a grid as Ray tasks, on this machine or on the cluster at ADDRESS.",
)
@click.option("--train-iter", type=_Count(), help="Stop after this many updates, or the config's if fewer.")
@click.option("--env-step", type=_Count(), help="Stop after this many env steps, or the config's if fewer.")
@click.option("--exp-name", metavar="FOLDER", help="Where the run is written.")
@click.option("--load-path", metavar="FILE", help="The checkpoint to evaluate, to record, or to start training from.")
@click.option("--resume", is_flag=True, help="Go on from the newest checkpoint in the run's folder, if it has one.")
@click.option("--trust", is_flag=True, help="Let a YAML, JSON or saved config, or an inspected pickle, run code.")
@click.option("--replay-path", metavar="FOLDER", help="With -m eval: where videos go.")
@click.option("--expert-config", metavar="FILE", help="With -m serial_gail, _sqil or _dqfd: the expert's config.")
@click.option("--demos", metavar="PATH", help="With -m imitate: the demonstrations.")
@click.option("--columns", metavar="DICT", help="With -m imitate or inspect: maps our names to the file's.")
@click.option("--keys", metavar="DICT", help="With -m play: maps keys to actions.")
@click.option("--fps", type=click.IntRange(1), help="With -m play: steps a second. By default, the env's own.")
@click.option("--state-only", is_flag=True, help="With -m imitate: use the demonstrations' states, and no actions.")
@click.option(
    "--expert-return",
    "expert_returns",
    multiple=True,
    metavar="TASK=RETURN",
    help="With -m report: the expert's return, where the demonstrations hold no rewards.",
)
@click.option("--count", type=_Count(), help="With -m collect: steps to record.")
@click.option("--episodes", type=_Count(), help="With -m collect or play: whole episodes to record.")
@click.option("--output", metavar="PATH", help="What -m collect, play, inspect, export or report writes.")
@click.option(
    "--profile", is_flag=False, flag_value="", metavar="[FOLDER]", help="Print the time by phase, and keep it there."
)
@click.option(
    "-q",
    "--query-registry",
    "query",
    is_flag=False,
    flag_value="",
    metavar="[KIND]",
    help="List the registered types of policies, envs and reward models.",
)
@click.version_option(__version__, "-v", "--version", prog_name="ding")
def main(run_dirs: tuple[str, ...], expert_returns: tuple[str, ...], **options: Any) -> None:
    """Imitate, inspect or record demonstrations; train, evaluate, record or export a config's policy; or report.

    PATHs are the folders of runs for -m report, and demonstrations for -m inspect.

    Exit status: 0 done, 1 a failed run, 2 bad input, 130 interrupted.
    """
    if "" not in sys.path:
        sys.path.append("")  # the `ding` script finds modules in the current folder, as `python -m` does
    # Else a config that calls `torch.cuda.is_available()` would keep the runs that are forked from here off the GPU.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    from ding.core.errors import InputError, RunError

    try:
        if options["mode"] in ("inspect", "play"):
            from ding.cli import demos

            demos.run(options["mode"], run_dirs, options, _given_flags())
        elif (options.pop("keys"), options.pop("fps")) != (None, None):
            raise InputError("--keys and --fps go with -m play.")
        elif run_dirs or expert_returns or options["mode"] == "report":
            if not (run_dirs and options["mode"] == "report"):
                raise InputError("-m report goes with the folders of runs, and only it and -m inspect take paths.")
            from ding.report import write_report

            write_report(run_dirs, options["output"], expert_returns)
        else:
            from ding.cli.commands import Command

            options["seeds"] = options["seeds"] if "seeds" in _given_flags() else (None,)
            Command(**options).run()
    except (InputError, RunError) as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk, or too few file handles
        click.echo(f"error: {error}", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)


def _given_flags() -> dict[str, str]:
    """By the names of their options."""
    context = click.get_current_context()
    options = [option for option in context.command.params if isinstance(option, click.Option)]
    typed = click.core.ParameterSource.COMMANDLINE
    return {
        str(option.name): option.opts[-1] for option in options if context.get_parameter_source(option.name) == typed
    }
