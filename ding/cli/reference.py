"""Writes the config reference from the dataclasses: `python -m ding.cli.reference > docs/config.md`."""

import inspect
from typing import Any

import ding.builder.experiment  # noqa: F401  (it fills the registries)
from ding.builder.create_config import CreateConfig
from ding.builder.run_config import RunConfig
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

An unknown key that is close to a real one is an error, and any other is a warning. Keys under "No effect" are
DI-engine's: they are accepted, and the log says so. Those under "Fixed" accept only the value shown.
"""
_ALIASES = ("mbpendulum", "mbmujoco", "sqil_sac")


def render() -> str:
    parts = [
        _INTRODUCTION,
        _section("The create config", CreateConfig),
        _section("The run", RunConfig),
        _section("Every env", EnvConfig, "env."),
        _section("Prompts", PromptsConfig, "env.", inspect.getdoc(PromptsConfig)),
    ]
    for title, prefix, registry in (
        ("Env", "env.", ENV_REGISTRY),
        ("Policy", "policy.", POLICY_REGISTRY),
        ("Reward model", "reward_model.", REWARD_MODEL_REGISTRY),
    ):
        for name, part in sorted(registry.items()):
            if part.__module__.startswith("ding.") and name not in _ALIASES:
                section, shared = getattr(part, "Config", part), EnvConfig if registry is ENV_REGISTRY else Section
                parts.append(_section(f"{title} `{name}`", section, prefix, inspect.getdoc(part), shared))
    return "\n".join(parts)


def _section(
    title: str, section: type[Section], prefix: str = "", summary: str | None = None, shared: type[Section] = Section
) -> str:
    blocks = [f"## {title}", summary]
    own = [declared for name, declared in settings_of(section).items() if settings_of(shared).get(name) != declared]
    if own:
        rows = [
            f"| `{prefix}{item.key}` | {_shown(item.default)} | {item.expects} | {item.meaning} |"
            for item in sorted(own, key=lambda item: item.key.split(".")[:-1])
        ]
        blocks.append("\n".join(["| Key | Default | Values | Meaning |", "|---|---|---|---|", *rows]))
    if ignored := [f"`{prefix}{key}`" for key in section.no_effect if key not in shared.no_effect]:
        blocks.append(f"No effect: {', '.join(ignored)}.")
    if fixed := [f"`{prefix}{key}={value!r}`" for key, value in section.fixed.items() if key not in shared.fixed]:
        blocks.append(f"Fixed: {', '.join(fixed)}.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _shown(default: Any) -> str:
    return "required" if default is REQUIRED else f"`{plain(default)!r}`"


if __name__ == "__main__":
    print(render(), end="")
