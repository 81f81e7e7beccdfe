"""Writes the config reference from the dataclasses: `python -m ding.cli.reference > docs/config.md`."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import mode
from typing import Any, NamedTuple

import ding.builder.experiment  # noqa: F401  (it fills the registries)
from ding.builder.run_config import CreateConfig, RunConfig
from ding.config.objects import plain
from ding.config.settings import REQUIRED, Section, settings_of
from ding.core.registry import ENV_REGISTRY, POLICY_REGISTRY, REWARD_MODEL_REGISTRY
from ding.envs.config import EnvConfig
from ding.llm.collector import PromptsConfig

_INTRODUCTION = """\
# Config reference

This page is generated: `python -m ding.cli.reference > docs/config.md`.

A config is a pair of dicts, `main_config` and `create_config`, given to an entry function or defined in a `.py`,
`.yaml` or `.json` file. A dotted key stands for nested dicts. Counts may be written as `1e5`. Relative paths start
from the current folder.

An unknown key is an error, unless its name starts with `_`, as a note of your own may. Keys under "No effect" are
DI-engine's: they are accepted, and the log says so. Those under "Fixed" accept only the value shown.

A key that several types share is explained once. Each type names the shared keys that it takes, with its own default
where that differs.
"""
_ALIASES = ("mbpendulum", "mbmujoco", "sqil_sac")


class Row(NamedTuple):
    key: str
    values: str
    meaning: str


def render() -> str:
    parts = [
        _INTRODUCTION,
        _section("## The create config", CreateConfig),
        _section("## The run", RunConfig),
        _section("## Every env", EnvConfig, "env."),
        _section("## Prompts", PromptsConfig, "env.", inspect.getdoc(PromptsConfig)),
        "## Env types\n",
    ]
    for name, part in _built_in(ENV_REGISTRY).items():
        parts.append(_section(f"### Env `{name}`", _config(part), "env.", inspect.getdoc(part), EnvConfig))
    parts += _family("Policy", "Policies", "policy.", _built_in(POLICY_REGISTRY))
    parts += _family("Reward model", "Reward models", "reward_model.", _built_in(REWARD_MODEL_REGISTRY))
    return "\n".join(parts)


def _built_in(registry: Any) -> dict[str, Any]:
    parts = sorted(registry.items())
    return {name: part for name, part in parts if part.__module__.startswith("ding.") and name not in _ALIASES}


def _config(part: Any) -> type[Section]:
    return getattr(part, "Config", part)


def _family(title: str, plural: str, prefix: str, parts: dict[str, Any]) -> list[str]:
    """One table of the keys that several types share, and then each type with the keys that are its alone."""
    users: dict[Row, dict[str, str]] = defaultdict(dict)  # each row's default, for each type that has it
    for name, part in parts.items():
        for item in settings_of(_config(part)).values():
            users[Row(prefix + item.key, item.expects, item.meaning)][name] = _shown(item.default)
    shared = {row: mode(defaults.values()) for row, defaults in users.items() if len(defaults) > 1}
    meanings = Counter(row.key for row in shared)
    told_apart = {
        row._replace(meaning=row.meaning + f" ({', '.join(users[row])})" * (meanings[row.key] > 1)): default
        for row, default in shared.items()
    }
    pages = [f"## {plural}\n", f"### Keys that several {plural.lower()} share\n\n{_table(told_apart)}\n"]
    for name, part in parts.items():
        rows = {row: defaults[name] for row, defaults in users.items() if name in defaults}
        taken = [
            f"`{row.key.removeprefix(prefix)}`" + f" (here {rows[row]})" * (rows[row] != shared[row])
            for row in _in_order(rows)
            if row in shared
        ]
        own = _table({row: default for row, default in rows.items() if row not in shared})
        blocks = f"### {title} `{name}`", inspect.getdoc(part), own, _listed("Shared keys", taken)
        pages.append(_joined(*blocks, *_accepted(_config(part), prefix)))
    return pages


def _section(
    title: str, section: type[Section], prefix: str = "", summary: str | None = None, base: type[Section] = Section
) -> str:
    own = [declared for name, declared in settings_of(section).items() if settings_of(base).get(name) != declared]
    rows = {Row(prefix + item.key, item.expects, item.meaning): _shown(item.default) for item in own}
    return _joined(title, summary, _table(rows), *_accepted(section, prefix, base))


def _accepted(section: type[Section], prefix: str, base: type[Section] = Section) -> tuple[str, str]:
    ignored = [f"`{prefix}{key}`" for key in dict.fromkeys(section.no_effect) if key not in base.no_effect]
    fixed = [f"`{prefix}{key}={value!r}`" for key, value in section.fixed.items() if key not in base.fixed]
    return _listed("No effect", ignored), _listed("Fixed", fixed)


def _table(defaults: dict[Row, str]) -> str:
    lines = [f"| `{row.key}` | {defaults[row]} | {row.values} | {row.meaning} |" for row in _in_order(defaults)]
    return "\n".join(["| Key | Default | Values | Meaning |", "|---|---|---|---|", *lines]) if lines else ""


def _in_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row.key.split(".")[:-1], row.key))


def _listed(title: str, items: list[str]) -> str:
    return f"{title}: {', '.join(items)}." if items else ""


def _joined(*blocks: str | None) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _shown(default: Any) -> str:
    return "required" if default is REQUIRED else f"`{plain(default)!r}`"


if __name__ == "__main__":
    print(render(), end="")
