"""The command line's modes that take a config: to train, imitate, evaluate, collect or export."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ding import entry
from ding.builder.experiment import bind_experiment
from ding.builder.inputs import read_inputs, with_demos_in
from ding.builder.run_config import within
from ding.builder.trained import trained_for
from ding.cli.catalog import list_types, stock_config
from ding.cli.grid import FORKS, Cell, apart, run_grid
from ding.cli.sweeps import choices, chosen_seeds, folder_name, is_seed, require_effect
from ding.compat.methods import with_sqil
from ding.config.files import NamedPair, Tree, changed_keys, dotted, load_pair, parse_value, set_setting
from ding.core.errors import InputError, Problems
from ding.core.fingerprints import Fingerprints
from ding.envs.sole import keeping_simulator
from ding.imitation.choice import Imitation
from ding.imitation.verdict import Verdict
from ding.utils.files import atomic_write, require_writable, user_path
from ding.utils.log import logger, quietly
from ding.utils.run_folder import RunFolder

_EXPERT_MODES = ("serial_sqil", "serial_dqfd")


def _chosen_pair(arguments: dict[str, Any]) -> tuple[Tree, Tree]:
    with keeping_simulator():
        return Imitation(**arguments).chosen_pair()


@dataclass(frozen=True)
class Command:
    config: str | None
    env: str | None
    policy: str | None
    mode: str
    seeds: tuple[Any, ...]  # whole numbers, or one None for the config's seed
    overrides: tuple[str, ...]
    jobs: int | None
    train_iter: int | None
    env_step: int | None
    exp_name: str | None
    load_path: str | None
    resume: bool
    trust: bool
    replay_path: str | None
    expert_config: str | None
    profile: str | None
    query: str | None
    sweeps: tuple[str, ...] = ()
    ray: str | None = None
    demos: str | None = None
    columns: str | None = None
    state_only: bool = False
    improve: bool = False
    count: int | None = None
    episodes: int | None = None
    output: str | None = None
    # `imitate` takes seconds to choose a config, so the runs of a grid share its choices.
    imitation_pairs: dict[str, tuple[Tree, Tree]] = field(default_factory=dict)

    def run(self) -> None:
        seeds = chosen_seeds(self.seeds, self.overrides, self.sweeps)
        replace(self, seeds=seeds, overrides=tuple(itertools.filterfalse(is_seed, self.overrides)))._run_mode()

    def _run_mode(self) -> None:
        if self.query is not None:
            click.echo(list_types(self.query))
        elif self.mode == "export":
            if self.output is None:
                raise InputError("-m export needs --output: the .onnx file, or a language model's folder.")
            self._export(user_path(self.output))
        elif self.mode == "collect":
            self._collect(self._pair())
        elif self.mode == "eval":
            pair = self._pair()
            for seed in self.seeds:
                click.echo(entry.eval(pair, seed, load_path=self.load_path, replay_path=self.replay_path))
        else:
            self._train()

    def _settings(self) -> Iterator[tuple[str, Any]]:
        for override in self.overrides:
            key, equals, text = override.partition("=")
            if not equals or not key.strip():
                raise InputError(f"--set takes KEY=VALUE, not {override!r}.")
            # A path or a label stays text even where it looks like a number.
            yield key.strip(), text if key.endswith(("_path", "exp_name", "label")) else parse_value(text)

    def _all_settings(self) -> Tree:
        """The settings from `--set`, and from the flags that stand for a setting."""
        flags = {"exp_name": self.exp_name, "policy.learn.resume_training": self.resume}
        if self.mode.startswith("serial") or self.mode == "imitate":
            flags["policy.learn.learner.hook.load_ckpt_before_run"] = self.load_path
        return dict(self._settings()) | {key: value for key, value in flags.items() if value}

    def _imitation(self, settings: Tree) -> dict[str, Any]:
        """The arguments of `imitate`."""
        if self.config or self.policy or not self.demos:
            raise InputError("-m imitate takes --demos PATH and any -e ENV_ID, and chooses the config and the policy.")
        flags: Tree = {"max_env_step": self.env_step, "max_train_iter": self.train_iter}
        flags["reward_model.columns"] = self.columns and parse_value(self.columns)
        settings = {key: value for key, value in flags.items() if value is not None} | settings
        return dict(env=self.env, demos=self.demos, state_only=self.state_only, improve=self.improve, settings=settings)

    def _given_pair(self) -> NamedPair:
        if self.mode == "imitate":
            if (choice := repr(arguments := self._imitation(dict(self._settings())))) not in self.imitation_pairs:
                self.imitation_pairs[choice] = apart(_chosen_pair, arguments)
            return load_pair(self.imitation_pairs[choice])
        stock = stock_config(f"{self.env}_{self.policy}") if self.env and self.policy and not self.config else None
        if not (file := self.config or stock or self.load_path):
            raise InputError("Give a config with -c FILE, or name a stock one with -e ENV -p POLICY.")
        return load_pair(file, self.trust)

    def _pair(self) -> NamedPair:
        pair = self._given_pair()
        for key, value in self._all_settings().items():
            set_setting(pair, key, value)
        return pair

    def _train(self) -> None:
        seed, *others = dict.fromkeys(self.seeds)
        if self.mode == "serial_gail" and self.expert_config is None:
            click.echo("The expert's config file, or nothing for this run's own: ", nl=False, err=True)
            replace(self, expert_config=sys.stdin.readline().strip())._train()
        elif others or self.sweeps or self.ray is not None:
            run_grid(self._cells(self._pair()), self.jobs, self.ray)
        elif self.mode == "imitate":
            self._show_profile(entry.imitate(seed=seed, **self._imitation(self._all_settings())))
        else:
            self._train_one(self._pair(), seed)

    def _train_one(self, pair: NamedPair, seed: int | None) -> None:
        policy: Any
        if self.mode in _EXPERT_MODES:
            expert = load_pair(self.expert_config, self.trust) if self.expert_config else None
            pipeline = getattr(entry, self.mode.replace("serial", "serial_pipeline"))
            policy = pipeline(pair, expert, seed, max_train_iter=self.train_iter, max_env_step=self.env_step)
        elif self.mode == "serial_offline":
            policy, _ = entry.serial_pipeline_offline(pair, seed, max_train_iter=self.train_iter)
        elif (expert := self._expert(pair)) is not None:
            policy = entry.serial_pipeline_gail(pair, expert, seed, None, self.train_iter, self.env_step)
        elif self.mode == "imitate":
            policy = entry.serial_pipeline(pair, seed, max_train_iter=self.train_iter, callbacks=[Verdict()])
        else:
            pipeline = getattr(
                entry, "serial_pipeline" + self.mode.removeprefix("serial").replace("trex", "preference_based_irl")
            )
            policy = pipeline(pair, seed, max_train_iter=self.train_iter, max_env_step=self.env_step)
        self._show_profile(policy)

    def _show_profile(self, policy: Any) -> None:
        if self.profile is not None:
            click.echo(table := policy.runtime.timer.table())
        if self.profile:
            with atomic_write(user_path(self.profile) / f"profile_seed{policy.runtime.seed}.txt") as stream:
                stream.write(f"{table}\n".encode())

    def _cells(self, pair: NamedPair) -> list[Cell]:
        """Every run's config is checked before any starts."""
        parent = pair[0].get("exp_name") or f"{Path(pair.source).stem}_result"
        if not isinstance(parent, str | Path):
            raise InputError(f"exp_name must be a path, not {parent!r}.")
        cells: list[Cell] = []
        problems, runs = Problems(), {}
        for point in itertools.product(*[choices(sweep) for sweep in self.sweeps if not is_seed(sweep)]):
            for seed in dict.fromkeys((pair[0].get("seed") or 0) if seed is None else seed for seed in self.seeds):
                name = "/".join([*map(folder_name, point), f"seed{seed}"])
                folder, profile = user_path(parent, name), self.profile and str(Path(self.profile, name).parent)
                one = replace(
                    self, overrides=self.overrides + point, exp_name=str(folder), profile=profile, resume=True
                )
                one = replace(one, seeds=(seed,), sweeps=(), ray=None)
                with problems.caught(), quietly() if cells else nullcontext():
                    own, settings = one._cell_pair()
                    inherits = self.ray is None and FORKS  # then a later edit of the config file changes nothing
                    train = partial(one._train_one, own, seed) if inherits else partial(one._train_cell, settings)
                    cells.append(Cell(name, folder, settings, train, partial(one._fingerprints, own)))
                    runs[point] = folder, settings
        problems.raise_any()
        require_effect(runs)
        return cells

    def _fingerprints(self, pair: NamedPair) -> Fingerprints:
        """Fingerprints of the files that this run would read now. A run that records its own expert has none yet."""
        return {} if self._expert(pair) is not None else read_inputs(bind_experiment(pair)).fingerprints

    def _train_cell(self, settings: tuple[Tree, Tree]) -> None:
        """Train in a fresh process, which must run the config file again to register what that defines."""
        pair, found = self._cell_pair()
        if changes := changed_keys(settings[0], found[0]) | changed_keys(settings[1], found[1]):
            raise InputError(f"{pair.source} has changed since the grid began: {', '.join(changes)}.")
        self._train_one(pair, self.seeds[0])

    def _cell_pair(self) -> tuple[NamedPair, tuple[Tree, Tree]]:
        """The config as it was given, and the same config with every default filled in."""
        pair = self._pair()
        if self.mode in _EXPERT_MODES and (self.expert_config or dotted(pair[0]).get("policy.collect.model_path")):
            raise InputError(
                "The runs of a grid share one expert. Record it with -m collect, and give that file as "
                "policy.collect.data_path, in place of policy.collect.model_path."
            )
        if self.mode == "serial_sqil":
            with_sqil(pair[0])
        if self._expert(pair) is not None and isinstance(section := pair[0].get("reward_model"), dict):
            section.update(expert_data_path=None, data_path=pair[0]["exp_name"])  # each run records its own
        bound = bind_experiment(pair, demos_exist=self._expert(pair) is None)
        bound = with_demos_in(bound.run.exp_name, bound, save=False)
        return pair, replace(bound, run=within(bound.run, self.train_iter, self.env_step)).as_pair()

    def _expert(self, pair: NamedPair) -> NamedPair | None:
        """The config of an expert to record first. By default it is this run's own."""
        if self.expert_config is not None:
            return load_pair(self.expert_config, self.trust) if self.expert_config else pair
        section = pair[0].get("reward_model")
        if not isinstance(section, dict) or not section.get("expert_model_path"):
            return None
        folder = user_path(section.get("data_path") or pair[0].get("exp_name", "."))
        demos = section.get("expert_data_path") or RunFolder(folder).recording
        return pair if isinstance(demos, str | Path) and not user_path(demos).exists() else None

    def _collect(self, pair: NamedPair) -> None:
        if (self.count is None) == (self.episodes is None) or len(self.seeds) > 1:
            raise InputError("-m collect takes one seed, and either --count or --episodes.")
        collect = entry.collect_demo_data if self.episodes is None else entry.collect_episodic_demo_data
        collect(
            pair, self.seeds[0], self.count or self.episodes or 0, self.output or "", state_dict_path=self.load_path
        )

    def _export(self, output: Path) -> None:
        """An ONNX file, or a language model's folder."""
        require_writable(output)
        experiment = bind_experiment(self._pair(), with_reward_model=False)
        if output.is_dir() and experiment.policy_class.data != "prompts":
            raise InputError(f"{output} is a folder. Give the name of the .onnx file to write.")
        trained_for(experiment, 0, None, self.load_path).policy.export(output)
        logger.info("Wrote %s.", output)
