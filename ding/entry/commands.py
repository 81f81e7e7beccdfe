"""What the command line's flags ask for."""

import importlib.resources
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from ding import entry
from ding.config.files import NamedPair, load_pair, parse_value, set_key
from ding.entry.experiment import is_language_model
from ding.pipeline.job import Learner
from ding.utils.errors import InputError
from ding.utils.files import atomic_write
from ding.utils.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY

_REGISTRIES = {"env": ENV_REGISTRY, "policy": POLICY_REGISTRY, "reward_model": REWARD_MODEL_REGISTRY}


@dataclass(frozen=True)
class Command:
    config: str | None
    env: str | None
    policy: str | None
    mode: str
    seeds: tuple[int, ...]
    overrides: tuple[str, ...]
    train_iter: int | None
    env_step: int | None
    exp_name: str | None
    load_path: str | None
    resume: bool
    replay_path: str | None
    expert_config: str | None
    count: int | None
    episodes: int | None
    output: str | None
    profile: str | None
    query: str | None

    def run(self) -> None:
        if self.query is not None:
            _list_types(self.query)
        elif self.mode == "collect":
            self._collect(self._pair())
        elif (self.count, self.episodes, self.output) != (None, None, None):
            raise InputError("--count, --episodes and --output go with -m collect.")
        elif self.mode == "eval":
            pair = self._pair()
            for seed in self.seeds:
                click.echo(entry.eval(pair, seed, load_path=self.load_path, replay_path=self.replay_path))
        else:
            self._train(self._pair())

    def _pair(self) -> NamedPair:
        stock = _stock_config(f"{self.env}_{self.policy}") if self.env and self.policy and not self.config else None
        if not (file := self.config or stock or self.load_path):
            raise InputError("Give a config with -c FILE, or name a stock one with -e ENV -p POLICY.")
        pair = load_pair(file)
        for override in self.overrides:
            key, equals, text = override.partition("=")
            if not equals or not key.strip():
                raise InputError(f"--set takes KEY=VALUE, not {override!r}.")
            # A path stays text even where it looks like a number.
            set_key(pair[0], key.strip(), text if key.endswith(("_path", "exp_name")) else parse_value(text))
        if self.exp_name:
            pair[0]["exp_name"] = self.exp_name
        return pair

    def _train(self, pair: NamedPair) -> None:
        if self.load_path:
            set_key(pair[0], "policy.learn.learner.hook.load_ckpt_before_run", self.load_path)
        if self.resume:
            set_key(pair[0], "policy.learn.resume_training", True)
        parent = pair[0].get("exp_name") or f"{Path(pair.source).stem}_result"
        expert = self._expert(pair)
        for seed in self.seeds:
            if len(self.seeds) > 1:
                pair[0]["exp_name"] = f"{parent}/seed{seed}"
            limits = {"max_train_iter": self.train_iter, "max_env_step": self.env_step}
            policy: Learner
            if is_language_model(pair[1]):
                policy = entry.serial_pipeline_llm(pair, seed, None, None, self.train_iter, self.env_step)
            elif expert is not None:
                policy = entry.serial_pipeline_gail(pair, expert, seed, None, self.train_iter, self.env_step)
            else:
                pipeline = "serial_pipeline" + self.mode.removeprefix("serial").removesuffix("_gail")
                policy = getattr(entry, pipeline)(pair, seed, **limits)
            self._show_profile(policy, seed)

    def _expert(self, pair: NamedPair) -> NamedPair | None:
        """The config of an expert to record first. By default it is this run's own."""
        if self.expert_config is not None:
            return load_pair(self.expert_config)
        section = pair[0].get("reward_model")
        if self.mode == "serial_gail":
            click.echo("The expert's config file, or nothing for this run's own: ", nl=False, err=True)
            answer = sys.stdin.readline().strip()
            return load_pair(answer) if answer else pair
        if not isinstance(section, dict) or not section.get("expert_model_path"):
            return None
        folder = Path(section.get("data_path") or pair[0].get("exp_name", ".")).expanduser()
        return (
            None if Path(section.get("expert_data_path") or folder / "expert_data.pkl").expanduser().exists() else pair
        )

    def _show_profile(self, policy: Learner, seed: int) -> None:
        if self.profile is not None:
            click.echo(table := policy.runtime.timer.table())
        if self.profile:
            with atomic_write(Path(self.profile).expanduser() / f"profile_seed{seed}.txt") as stream:
                stream.write(f"{table}\n".encode())

    def _collect(self, pair: NamedPair) -> None:
        if (self.count is None) == (self.episodes is None) or len(self.seeds) > 1:
            raise InputError("-m collect takes one seed, and either --count or --episodes.")
        collect = entry.collect_demo_data if self.episodes is None else entry.collect_episodic_demo_data
        collect(
            pair, self.seeds[0], self.count or self.episodes or 0, self.output or "", state_dict_path=self.load_path
        )


def _stock_config(name: str) -> Path:
    zoo = Path(str(importlib.resources.files("dizoo")))
    stock = {path.stem.removesuffix("_config"): path for path in zoo.rglob("config/*_config.py")}
    if name not in stock:
        raise InputError(f"There is no stock config {name}. As ENV_POLICY, there are: {', '.join(sorted(stock))}.")
    return stock[name]


def _list_types(kind: str) -> None:
    kind = kind.lower().removesuffix("_registry")
    if kind and kind not in _REGISTRIES:
        raise InputError(f"-q is {kind!r}. Choose from: {', '.join(_REGISTRIES)}.")
    for name in [kind] if kind else _REGISTRIES:
        click.echo(f"{name}: {', '.join(sorted(_REGISTRIES[name]))}")
