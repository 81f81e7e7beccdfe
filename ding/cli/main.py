"""The command line: `python -m ding.entry`, or `ding`. It imports nothing heavy until the flags are read."""

import os
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any

import click

from ding import __version__
from ding.core.errors import InputError, RunError

_SERIAL_MODES = (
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
)
_ANY_RUN = "config env policy seeds overrides exp_name load_path trust query"
_ANY_RUN += " jobs train_iter env_step resume replay_path expert_config profile"
MODES = {
    **dict.fromkeys(_SERIAL_MODES, f"{_ANY_RUN} sweeps ray"),
    "imitate": f"{_ANY_RUN} sweeps ray demos columns state_only improve",
    "eval": _ANY_RUN,
    "collect": f"{_ANY_RUN} count episodes output",
    "export": f"{_ANY_RUN} output",
    "report": "paths output expert_returns",
    "inspect": "paths env config demos columns trust output state_only",
    "play": "env output episodes seeds keys fps",
}
"""Each mode, and the parameters that it takes."""


class _Count(click.ParamType):
    """A whole number, which may be written as 1e5."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with suppress(ArithmeticError, ValueError):
            if (number := Decimal(str(value))) == int(number) >= 0:
                return int(number)
        self.fail(f"{value!r} is not a whole number.", param, ctx)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-c", "--config", metavar="FILE", help="A .py, .yaml or .json config, or a checkpoint, to use its config."
)
@click.option("-e", "--env", metavar="NAME", help="A Gymnasium id. With -p, a stock config's env.")
@click.option("-p", "--policy", metavar="NAME", help="With -e, in place of -c: the stock config for this policy.")
@click.option(
    "-m",
    "--mode",
    type=click.Choice([*MODES]),
    default="serial",
    help="What to do. By default, `serial`, which trains.",
)
@click.option(
    "-s",
    "--seed",
    "seeds",
    type=_Count(),
    multiple=True,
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
@click.option("--train-iter", type=_Count(), help="Stop after this many updates. A lower limit in the config wins.")
@click.option("--env-step", type=_Count(), help="Stop after this many env steps. A lower limit in the config wins.")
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
@click.option("--improve", is_flag=True, help="With -m imitate: go on by RL, on the env's success flag or its reward.")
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
    "--profile",
    is_flag=False,
    flag_value="",
    metavar="[FOLDER]",
    help="Print the time by phase, and save it in FOLDER.",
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
def main(mode: str, **options: Any) -> None:
    """Imitate, inspect or record demonstrations; train, evaluate, record or export a config's policy; or report.

    PATHs are the folders of runs for -m report, and demonstrations for -m inspect.

    Exit status: 0 done, 1 a failed run, 2 bad input, 130 interrupted.
    """
    if "" not in sys.path:
        sys.path.append("")  # the `ding` script finds modules in the current folder, as `python -m` does
    # Else a config that calls `torch.cuda.is_available()` would keep the runs that are forked from here off the GPU.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    try:
        _run(mode, **_taken_by(mode, options))
    except (InputError, RunError) as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk, or too few file handles
        click.echo(f"error: {error}", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)


def _taken_by(mode: str, options: dict[str, Any]) -> dict[str, Any]:
    """The parameters that this mode takes. It is an error to give any other."""
    context, taken = click.get_current_context(), {name: options[name] for name in MODES[mode].split()}
    for parameter in context.command.params:
        name = str(parameter.name)
        if name in options.keys() - taken.keys() and options[name] not in (None, ()) and options[name] is not False:
            flag = "A PATH" if name == "paths" else parameter.opts[-1]
            modes = [other for other, names in MODES.items() if name in names.split()]
            raise InputError(f"{flag} does not go with -m {mode}. It is for -m {', '.join(modes)}.")
    return taken


def _run(mode: str, **options: Any) -> None:
    if mode == "report":
        from ding.report import write_report

        write_report(options["paths"], options["output"], options["expert_returns"])
    elif mode in ("inspect", "play"):
        from ding.cli import demos

        (demos.inspect if mode == "inspect" else demos.record)(**options)
    else:
        from ding.cli.commands import Command

        Command(mode=mode, **options).run()
